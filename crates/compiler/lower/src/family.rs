//! What a family of instructions gives to the table.

use crate::{Context, Instruction, Result};

pub(crate) type Lower = fn(&Context, &mut Instruction) -> Result<()>;

/// The function for each name in [PTX's table](softwarp_ptx::isa). It does not see the modifiers that belong to a name
/// like `st.async`.
pub(crate) type Opcodes = &'static [(&'static str, Lower)];
