//! Small PTX kernels, run by the interpreter.

mod control;
mod memory;
mod sync;

use std::sync::Arc;

use softwarp_lower::Program;
use softwarp_ptx::Module;
use softwarp_semantics::harness::{self, DeviceBuffer};
use softwarp_semantics::{Fault, Launch};

/// A kernel whose threads each leave one word in `%out`. The body has `%t` (`threadIdx.x`), `%b` (`blockIdx.x`),
/// `%mem` (4096 zeroed bytes of global memory), the shared array `tile`, and numbered registers.
struct Case {
    launch: Launch,
    out: DeviceBuffer,
    mem: DeviceBuffer,
}

impl Case {
    fn new(blocks: u32, threads: u32, body: &str) -> Self {
        Self::with_functions(blocks, threads, "", body)
    }

    fn with_functions(blocks: u32, threads: u32, functions: &str, body: &str) -> Self {
        let text = format!(
            ".version 8.3\n.target sm_90\n.address_size 64\n{functions}
            .visible .entry test(.param .u64 results, .param .u64 memory) {{
                .reg .b32 %t, %b, %out, %r<8>; .reg .b64 %mem, %d<8>; .reg .pred %p<4>;
                .shared .align 16 .b8 tile[1024];
                ld.param.u64 %mem, [memory]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %out, 0;
                {body}
                mad.lo.u32 %r0, %b, {threads}, %t; ld.param.u64 %d0, [results];
                mad.wide.u32 %d0, %r0, 4, %d0; st.global.u32 [%d0], %out;
            }}"
        );
        let kernel = Program::link(vec![Module::index(text).unwrap()]).unwrap().lower("test").unwrap();
        let out = DeviceBuffer::new(4 * (blocks * threads) as usize);
        let mem = DeviceBuffer::new(4096);
        let launch = harness::launch(kernel, [blocks, 1, 1], [threads, 1, 1], &[out.address(), mem.address()]);
        Self { launch, out, mem }
    }

    fn with(mut self, change: impl FnOnce(&mut Launch)) -> Self {
        change(&mut self.launch);
        self
    }

    /// Each thread's word, and the words of `%mem`.
    fn run(self) -> Result<(Vec<u32>, Vec<u32>), Fault> {
        let executable = softwarp_interp::prepare(Arc::clone(&self.launch.kernel));
        softwarp_scheduler::run(&Arc::new(self.launch), &executable)?;
        Ok((self.out.words(), self.mem.words()))
    }

    /// `expected` takes a thread's position in the grid.
    #[track_caller]
    fn expect(self, expected: impl Fn(u32) -> u32) {
        let (words, _) = self.run().unwrap();
        assert_eq!(words, (0..words.len() as u32).map(expected).collect::<Vec<_>>());
    }

    #[track_caller]
    fn fault(self) -> Fault {
        self.run().unwrap_err()
    }
}
