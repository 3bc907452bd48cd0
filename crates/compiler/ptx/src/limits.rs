//! Input past these limits is refused.

/// Bytes of one module's text, after decompression.
pub const MAX_MODULE_BYTES: usize = 1 << 30;

/// Levels of braces, brackets, parentheses and operators inside one another.
pub const MAX_NESTING: usize = 128;
