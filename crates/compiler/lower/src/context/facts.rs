//! What is known about a value, so that an expansion can be specialised for its operands.

use softwarp_ir::{Op, Value};
use softwarp_ptx::Scalar;

use super::Context;

/// Something that the primitives of an expansion no longer show.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fact {
    /// A float in [0, 1].
    Fraction,
    /// A product of 16-bit floats of this type, which ptxas is free to fuse with a sum.
    SmallProduct(Scalar, [Value; 2]),
}

impl Context<'_> {
    pub fn note(&self, value: Value, fact: Fact) {
        self.builder.borrow_mut().facts.insert(value, fact);
    }

    pub fn fact(&self, value: Value) -> Option<Fact> {
        self.builder.borrow().facts.get(&value).copied()
    }

    pub fn known_constant(&self, value: Value) -> Option<u64> {
        match self.builder.borrow().definition(value)?.op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }
}
