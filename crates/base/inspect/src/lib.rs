//! Looks into the program that loaded softwarp, from inside its process, for what its API calls do not tell.
//!
//! | Question | Answer |
//! | --- | --- |
//! | Does the caller look at what this call returns? | [`is_result_used`] |
//! | Which block of `malloc` holds these bytes? | [`heap::Blocks`] |
//! | Does the program still have a pointer to these addresses? | [`Scan`], at the time that [`ending`] chooses |
//! | Which functions does it import? | [`modules`] |
//!
//! It knows nothing of CUDA's calls or of findings. The program's memory is read through [`ProcessMemory`], which cannot
//! fault.

pub mod ending;
pub mod heap;
mod memory;
pub mod modules;
mod python;
mod reach;
mod result;
pub mod stack;

pub use memory::ProcessMemory;
pub use reach::Scan;
pub use result::is_result_used;
