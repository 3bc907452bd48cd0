//! Arithmetic, logic, comparison and conversion: the instructions that only compute on registers.
//!
//! Nearly all of them expand to short sequences of primitives without branches, which the JIT turns into vector
//! code. The public modules decode instructions; the private ones hold the formulas that they share.

pub mod bits;
pub mod compare;
pub mod convert;
pub mod float;
pub mod integer;
pub mod video;

mod approximate;
mod operands;
mod rounding;
mod small;
mod term;
