//! What an instruction family lowers through: operands in, IR and results out.

mod address;
mod emit;
mod facts;
mod operands;
mod special;

use std::cell::RefCell;

use softwarp_ir::Type;
use softwarp_ptx::Scalar;

pub(crate) use self::facts::Fact;
use crate::builder::Builder;
use crate::symbol::Lookup;

/// Every method takes `&self`, so that calls nest as the expressions they build do. The instruction's guard is none
/// of a family's business, and writes take effect when the instruction ends.
pub(crate) struct Context<'a> {
    builder: &'a RefCell<Builder>,
    names: &'a dyn Lookup,
}

impl<'a> Context<'a> {
    pub fn new(builder: &'a RefCell<Builder>, names: &'a dyn Lookup) -> Self {
        Self { builder, names }
    }
}

/// The IR type that holds a PTX type; for `.b128`, each half.
pub(crate) const fn width(ty: Scalar) -> Type {
    match ty.bits() {
        1 => Type::Pred,
        8 => Type::B8,
        16 => Type::B16,
        32 => Type::B32,
        _ => Type::B64,
    }
}
