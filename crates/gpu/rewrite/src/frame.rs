//! A kernel's frame in local memory, which holds the arrays that cannot live in registers.

use softwarp_ptx::ast::StateSpace;
use softwarp_ptx::isa;

use crate::access::{AccessShape, Space, ThreadAccess};
use crate::body::{Body, Op};
use crate::origins::Origins;
use crate::unit::Unit;

/// Each thread clears a tag for every granule, so a larger frame has none.
const MAX_BYTES: u64 = 4096;

#[derive(Clone, Debug)]
pub struct LocalFrame {
    pub(crate) name: String,
    pub(crate) bytes: u32,
    /// The size of the smallest element that a thread accesses.
    pub(crate) granule: u32,
}

impl LocalFrame {
    /// `None` unless the kernel's own body makes every store that may reach it, each with a plain instruction.
    pub(crate) fn of(unit: &Unit, origins: &Origins) -> Option<Self> {
        let kernel = unit.kernel();
        let variables = Vec::from_iter(kernel.variables.iter().filter(|it| it.space == StateSpace::Local));
        let [variable] = variables[..] else { return None };
        let bytes = variable.size().filter(|&bytes| bytes <= MAX_BYTES)? as u32;

        // Recursion shares a stack of a fixed size with the frame, and tags would take up to twice its room.
        let is_own = |name: &str| unit.bodies.iter().any(|body| body.header.name == name);
        if unit.bodies[1..].iter().flat_map(Body::ops).filter_map(Op::callee).any(is_own) {
            return None;
        }
        for body in &unit.bodies {
            let is_followed = |access: &ThreadAccess| match origins.space(access) {
                Space::Generic => false,
                _ => !is_local(origins, access) || (body.header.is_kernel && access.shape == AccessShape::Plain),
            };
            let mut writes = body.ops().flat_map(|op| &op.accesses).filter(|access| access.writes());
            if !writes.all(is_followed) || body.ops().any(|op| op.may_write_unseen(isa::Space::Local)) {
                return None;
            }
        }
        let accesses = kernel.ops().flat_map(|op| &op.accesses).filter(|access| is_local(origins, access));
        Some(Self { name: variable.name.to_owned(), bytes, granule: accesses.map(|access| access.element).min()? })
    }
}

pub(crate) fn is_local(origins: &Origins, access: &ThreadAccess) -> bool {
    access.space == Space::Local || origins.space(access) == Space::Local
}
