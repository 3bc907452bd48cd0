//! Links PTX modules and lowers their kernels to the IR.
//!
//! Each instruction family is a module with a table of opcodes, listed in [`table`]. An opcode's function takes the
//! modifiers it knows from an `Instruction`, and reads operands, emits IR and writes results through a `Context`.

mod arith;
mod assembly;
mod builder;
mod context;
mod error;
mod function;
mod instruction;
pub mod limits;
mod locations;
mod matrix;
mod memory;
mod moves;
mod names;
mod program;
mod routine;
mod sync;
pub mod table;
mod texture;
mod transfer;
mod variables;

pub use error::{Error, ErrorKind};
pub use program::{Global, Program, Relocation};

pub(crate) use context::{Context, width};
pub(crate) use error::Result;
pub(crate) use instruction::Instruction;
pub(crate) use table::Opcodes;
