//! The reference engine. It runs every kernel, starts at once, and is what the JIT is held against.
//!
//! A step executes one instruction for the lanes of a warp that stand at the same place, a *path*. The earliest
//! path always runs first, so lanes meet again as soon as they can. A path that spins gives way to the others,
//! then to the other warps, then to other blocks.

#![forbid(unsafe_code)]

mod arithmetic;
mod code;
mod decode;
mod fairness;
mod frames;
mod paths;
mod registers;
mod slots;
mod threads;
mod warp;

use std::sync::Arc;

use softwarp_ir::Kernel;
use softwarp_semantics::{Executable, Launch, Threads};

pub fn prepare(kernel: Arc<Kernel>) -> Arc<dyn Executable> {
    softwarp_ir::verify::assert_valid(&kernel);
    Arc::new(decode::decode(&kernel))
}

impl Executable for code::DecodedKernel {
    fn threads(self: Arc<Self>, launch: &Launch) -> Box<dyn Threads> {
        Box::new(threads::Block::new(self, launch))
    }
}
