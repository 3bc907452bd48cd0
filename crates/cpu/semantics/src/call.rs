//! One execution of an instruction by some lanes of a warp, and how it ends.

use softwarp_ir::{Func, Function, Inst, InstData, Type};

use crate::{LaneMask, Lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Done,
    /// The results will be [`delivered`](crate::BlockState::delivered) as the lanes leave
    /// [`blocked`](crate::BlockState::blocked), which some may have done already.
    Blocked,
}

/// An instruction as some lanes of one warp execute it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub func: Func,
    pub inst: Inst,
    pub function: &'a Function,
    pub data: &'a InstData,
    pub warp: u32,
    /// Never empty.
    pub active: LaneMask,
    pub args: &'a [Lanes],
}

impl Call<'_> {
    #[inline]
    pub fn arg_type(&self, index: usize) -> Type {
        self.function.types[self.data.args[index]]
    }

    #[inline]
    pub fn result_type(&self, index: usize) -> Type {
        self.function.types[self.data.results[index]]
    }

    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        crate::each_lane(self.active)
    }

    #[inline]
    pub fn first_lane(&self) -> usize {
        self.active.trailing_zeros() as usize
    }
}
