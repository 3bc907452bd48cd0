//! Links PTX modules and lowers their kernels to the IR.
//!
//! [PTX's table](softwarp_ptx::isa) names each instruction, and says whether its module may have it. Each family of
//! instructions is a module with a function for each name. That takes the modifiers it knows from an `Instruction`, and
//! reads operands, emits IR and writes results through a `Context`.

#![forbid(unsafe_code)]

mod arith;
mod assembly;
mod builder;
mod context;
mod error;
mod family;
mod frame;
mod function;
mod instruction;
mod kernel;
pub mod limits;
mod locations;
mod matrix;
mod memory;
mod moves;
mod names;
mod program;
mod routine;
mod symbol;
mod sync;
mod table;
mod texture;
mod transfer;
mod variables;

pub use error::{Error, ErrorKind};
pub use program::{Global, Program, Relocation};

pub(crate) use context::{Context, width};
pub(crate) use error::Result;
pub(crate) use family::Opcodes;
pub(crate) use instruction::Instruction;
