//! The SSA form of a kernel, which both engines execute.
//!
//! A [`Kernel`] describes what *one thread* does. Values have a width and no other type: the operation says how
//! to read the bits. Blocks take parameters in place of phi nodes. Common PTX instructions lower to the primitives
//! of [`Op`]; the long tail are [`Intrinsic`]s, which both engines hand to the same Rust functions.

#![forbid(unsafe_code)]

mod builder;
pub mod cfg;
pub mod dataflow;
mod entity;
pub mod eval;
pub mod float;
mod function;
pub mod intrinsic;
mod kernel;
pub mod layout;
mod op;
pub mod passes;
pub mod ssa;
pub mod substitution;
mod text;
pub mod verify;

pub use builder::{Builder, Emit, rewrite_instructions};
pub use entity::{Block, Entity, EntityVec, Func, Inst, Loc, Slot, Value, Var};
pub use function::{BlockData, Edge, Function, InstData, Terminator, Values};
pub use intrinsic::Intrinsic;
pub use kernel::{Kernel, LaunchBounds, Location, Parameter, Variable};
pub use op::{
    Access, AtomicOp, Axis, BinaryOp, Condition, Conversion, Op, Ordering, Scope, Space, Special, Type, UnaryOp,
};
pub use verify::{VerifyError, verify};
