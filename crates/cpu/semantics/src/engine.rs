//! What an engine gives the scheduler.

use std::sync::Arc;

use crate::{BlockState, Fault, Launch, Position};

/// A kernel as an engine has prepared it.
pub trait Executable: Send + Sync {
    /// Room for the threads of one block. It is reused for later launches that have the same block shape, so it
    /// takes nothing else from `launch`.
    fn threads(self: Arc<Self>, launch: &Launch) -> Box<dyn Threads>;
}

/// The registers and program counters of one block.
pub trait Threads: Send {
    /// Called before the first block of each launch. Until the next call, every other method gets this same
    /// state (which may have moved), with the same launch and the same pointers to its memories and counters.
    fn bind(&mut self, _block: &mut BlockState) {}

    /// Puts every thread at the start of the kernel.
    fn start(&mut self, block: &mut BlockState);

    fn resume(&mut self, block: &mut BlockState) -> Result<Progress, Fault>;

    /// Where the threads are that neither wait nor have exited, if the engine can tell.
    fn positions(&self, _block: &BlockState) -> Vec<Position> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Finished,
    /// Some lanes spin, or a time slice has ended: let others run, then resume.
    Polling,
    /// Every live lane is blocked.
    Blocked,
    /// The launch's `cancel` word is set.
    Cancelled,
}
