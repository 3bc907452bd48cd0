//! Which instructions can be lowered, and by which function.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use softwarp_ptx::ast;
use softwarp_ptx::isa::{self, Decoded, Dialect, NEWEST_VERSION};

use crate::family::{Lower, Opcodes};
use crate::{Error, Result};

const FAMILIES: &[Opcodes] = &[
    crate::moves::OPCODES,
    crate::memory::OPCODES,
    crate::sync::OPCODES,
    crate::arith::integer::OPCODES,
    crate::arith::float::OPCODES,
    crate::arith::bits::OPCODES,
    crate::arith::compare::OPCODES,
    crate::arith::convert::OPCODES,
    crate::arith::video::OPCODES,
    crate::matrix::OPCODES,
    crate::transfer::OPCODES,
    crate::texture::OPCODES,
];

static BY_NAME: LazyLock<FxHashMap<&str, Lower>> = LazyLock::new(|| FAMILIES.concat().into_iter().collect());

/// The row of an instruction, unless its module cannot have it or the engines cannot run it.
///
/// Where no row admits the modifiers, this is the nearest, and the instruction's function decides. It refuses any
/// modifier that it does not understand.
pub(crate) fn decode(instruction: &ast::Instruction, dialect: Dialect) -> Result<Arc<Decoded>> {
    let Some(decoded) = isa::decode(instruction, dialect) else {
        return Err(if dialect.version > NEWEST_VERSION {
            Error::unsupported("this instruction is newer than the PTX that softwarp knows")
        } else {
            Error::malformed("there is no such instruction")
        });
    };
    if decoded.mismatch.is_some() {
        return Ok(decoded);
    }
    // A later version may allow a form on more targets than the table says.
    if let Some(reason) = decoded.absence(dialect).filter(|_| dialect.version <= NEWEST_VERSION) {
        return Err(Error::malformed(reason));
    }
    if decoded.is_supported() { Ok(decoded) } else { Err(unsupported(&decoded)) }
}

pub(crate) fn find(decoded: &Decoded) -> Result<Lower> {
    BY_NAME.get(decoded.form.name).copied().ok_or_else(|| unsupported(decoded))
}

fn unsupported(decoded: &Decoded) -> Error {
    Error::unsupported(if decoded.is_too_new() {
        "this form is new in Blackwell, and softwarp cannot run it; build for an earlier architecture"
    } else {
        "softwarp cannot run this form of the instruction"
    })
}
