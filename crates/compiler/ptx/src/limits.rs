//! Input past these limits is refused.

use softwarp_card::{Architecture, Card};

/// Bytes of one module's text, after decompression.
pub const MAX_MODULE_BYTES: usize = 1 << 30;

/// Levels of braces, brackets, parentheses and operators inside one another.
pub const MAX_NESTING: usize = 128;

/// Bytes of a module's constant variables, as on the hardware.
pub const MAX_CONSTANT_BYTES: u64 = 64 << 10;

/// Bytes of a kernel's parameters, as on the hardware. It holds for a function's as well.
pub const MAX_PARAMETER_BYTES: u64 = 32764;

/// The same for a kernel, before PTX 8.1 or `sm_70`.
pub const MAX_OLD_PARAMETER_BYTES: u64 = 4352;

/// Bytes of a kernel's statically sized shared variables. Code for one architecture may use all that a block can have.
pub fn max_static_shared_bytes(target: Architecture) -> u64 {
    const PORTABLE: u64 = 48 << 10;
    if target.is_portable() { PORTABLE } else { Card::nearest(target.capability).max_shared_bytes().into() }
}
