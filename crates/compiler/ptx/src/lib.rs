//! From a fat binary to PTX text, and from text to a syntax tree and back.
//!
//! [`fatbin::extract`] finds the text. [`Module::index`] scans its top level, and a function's body is parsed only
//! when [`Module::function`] asks for it. Every node of the [`ast`] prints as valid PTX. [`isa`] describes each
//! instruction, and [`validate`] finds what ptxas would refuse.

#![forbid(unsafe_code)]

pub mod ast;
mod error;
pub mod fatbin;
mod inlining;
pub mod isa;
mod lexer;
pub mod limits;
mod module;
mod parse;
mod print;
mod scalar;
mod text;
pub mod validate;
mod widened;

pub use error::Error;
pub use inlining::Inlining;
pub use module::{Item, ItemKind, Module};
pub use scalar::Scalar;
pub use text::decode;
