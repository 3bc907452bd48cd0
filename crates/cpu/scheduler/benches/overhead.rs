//! What the scheduler adds to a launch and to a block: `cargo bench -p softwarp-scheduler`.

use std::sync::Arc;
use std::time::Instant;

use softwarp_ir::{Function, Kernel};
use softwarp_semantics::{BlockState, Executable, Fault, Launch, Progress, Threads, harness};

struct Empty;

impl Executable for Empty {
    fn threads(self: Arc<Self>, _: &Launch) -> Box<dyn Threads> {
        Box::new(Self)
    }
}

impl Threads for Empty {
    fn start(&mut self, _: &mut BlockState) {}

    fn resume(&mut self, _: &mut BlockState) -> Result<Progress, Fault> {
        Ok(Progress::Finished)
    }
}

fn main() -> Result<(), Fault> {
    let kernel = Arc::new(Kernel { functions: vec![Function::default()].into(), ..Kernel::default() });
    let executable: Arc<dyn Executable> = Arc::new(Empty);
    for (blocks, launches) in [(1, 100_000), (64, 100_000), (10_000, 1000), (10_000_000, 3)] {
        let launch = Arc::new(harness::launch(Arc::clone(&kernel), [blocks, 1, 1], [256, 1, 1], &[]));
        let started = Instant::now();
        for _ in 0..launches {
            softwarp_scheduler::run(&launch, &executable)?;
        }
        let nanoseconds = (started.elapsed() / launches).as_nanos() as f64;
        println!("{blocks:>9} blocks: {nanoseconds:>9} ns a launch, {:.1} ns a block", nanoseconds / f64::from(blocks));
    }
    Ok(())
}
