//! The scheduler, with Rust functions in place of kernels.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use softwarp_ir::{Function, Kernel};
use softwarp_semantics::{
    BlockObserver, BlockState, Deadlock, Executable, Fault, FaultKind, Launch, LaunchObserver, Progress, Threads,
    harness,
};

/// Gets a block's position in the grid, and how often it has been resumed before.
type Body = dyn Fn(u64, u32) -> Result<Progress, Fault> + Send + Sync;

struct Script(Box<Body>);

struct Run(Arc<Script>, u32);

impl Executable for Script {
    fn threads(self: Arc<Self>, _: &Launch) -> Box<dyn Threads> {
        Box::new(Run(self, 0))
    }
}

impl Threads for Run {
    fn start(&mut self, _: &mut BlockState) {
        self.1 = 0;
    }

    fn resume(&mut self, block: &mut BlockState) -> Result<Progress, Fault> {
        self.1 += 1;
        self.0.0(block.launch().linear_block_index(block.index()), self.1 - 1)
    }
}

/// An H100 holds 264 blocks of this launch.
fn launch(grid: [u32; 3]) -> Launch {
    let kernel = Kernel { functions: vec![Function::default()].into(), ..Kernel::default() };
    harness::launch(kernel, grid, [1024, 1, 1], &[])
}

fn run(
    launch: Launch,
    body: impl Fn(u64, u32) -> Result<Progress, Fault> + Send + Sync + 'static,
) -> Result<(), Fault> {
    softwarp_scheduler::run(&Arc::new(launch), &(Arc::new(Script(Box::new(body))) as Arc<dyn Executable>))
}

fn until(done: bool) -> Result<Progress, Fault> {
    Ok(if done { Progress::Finished } else { Progress::Polling })
}

fn grid_barrier(launch: Launch) -> Result<(), Fault> {
    let arrived = AtomicU64::new(0);
    let blocks = launch.blocks();
    run(launch, move |_, turn| until(arrived.fetch_add((turn == 0).into(), SeqCst) == blocks))
}

#[test]
fn every_block_runs_once() {
    for (cluster, seed) in [(None, None), (None, Some(3)), (Some([2, 1, 3]), None), (Some([2, 1, 3]), Some(4))] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&seen);
        let body = move |block, _| {
            record.lock().push(block);
            Ok(Progress::Finished)
        };
        run(Launch { cluster, seed, ..launch([14, 11, 9]) }, body).unwrap();
        assert!(seed.is_none() || !seen.lock().is_sorted());
        seen.lock().sort_unstable();
        assert_eq!(*seen.lock(), (0..14 * 11 * 9).collect::<Vec<_>>());
    }
}

#[test]
fn blocks_can_wait_for_the_one_before_in_a_grid_of_any_size() {
    for seed in [None, Some(1), Some(2)] {
        let next = AtomicU64::new(0);
        let body = move |block, _| until(next.compare_exchange(block, block + 1, SeqCst, SeqCst).is_ok());
        run(Launch { seed, ..launch([2000, 1, 1]) }, body).unwrap();
    }
}

struct Strict;

impl BlockObserver for Strict {}

impl LaunchObserver for Strict {
    fn block_observer(&self) -> Box<dyn BlockObserver> {
        Box::new(Self)
    }

    fn is_deadlock(&self, _: &Deadlock) -> bool {
        true
    }
}

#[test]
fn as_many_blocks_are_resident_as_on_the_hardware_and_no_more() {
    let observed = |blocks| Launch { observer: Some(Arc::new(Strict)), ..launch([blocks, 1, 1]) };
    grid_barrier(observed(264)).unwrap();
    grid_barrier(Launch { cooperative: true, ..launch([264, 1, 1]) }).unwrap();
    let expected = Deadlock { threads: Vec::new(), spinning_blocks: 264, unstarted_blocks: 1 };
    assert_eq!(grid_barrier(observed(265)).unwrap_err().kind, FaultKind::Deadlock(expected));
}

#[test]
fn a_launch_that_spins_on_every_core_lets_another_run() {
    static FLAG: AtomicBool = AtomicBool::new(false);
    static SPINNING: AtomicBool = AtomicBool::new(false);
    let waiter = std::thread::spawn(|| {
        run(launch([100, 1, 1]), |_, _| {
            SPINNING.store(true, SeqCst);
            until(FLAG.load(SeqCst))
        })
    });
    while !SPINNING.load(SeqCst) {
        std::thread::yield_now();
    }
    run(launch([100, 1, 1]), |block, _| {
        FLAG.fetch_or(block == 99, SeqCst);
        Ok(Progress::Finished)
    })
    .unwrap();
    waiter.join().unwrap().unwrap();
}

#[test]
fn a_fault_ends_a_huge_grid_and_blocks_that_spin() {
    let fault = run(launch([u32::MAX >> 1, 65535, 65535]), |block, _| match block {
        50 => Err(Fault::new(FaultKind::Trap, [50, 0, 0])),
        _ => until(block % 2 == 0),
    });
    assert_eq!(fault.unwrap_err().kind, FaultKind::Trap);
}

#[test]
fn a_panic_in_an_engine_becomes_a_fault() {
    let fault = run(launch([64, 1, 1]), |_, _| panic!("expected by this test")).unwrap_err();
    assert!(matches!(fault.kind, FaultKind::Unsupported(_)));
}

#[test]
fn kernels_ignore_the_programs_rounding_mode() {
    unsafe extern "C" {
        safe fn fesetround(mode: i32) -> i32;
    }
    const UPWARD: i32 = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };
    let rounds_up = || std::hint::black_box(1f32) + std::hint::black_box(1e-10) > 1.0;
    assert_eq!(fesetround(UPWARD), 0);
    let outcome = run(launch([64, 1, 1]), move |_, _| {
        assert!(!rounds_up());
        Ok(Progress::Finished)
    });
    assert!(rounds_up());
    fesetround(0);
    outcome.unwrap();
}
