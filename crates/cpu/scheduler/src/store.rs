//! What a thread keeps between launches, so that a launch allocates nothing.

use std::cell::Cell;
use std::sync::Arc;

use softwarp_semantics::{BlockState, Executable, Threads};

use crate::cluster::{Cluster, Member};
use crate::job::Job;

/// The most kernels that a thread remembers.
const KEPT_KERNELS: usize = 32;

thread_local! {
    static STORE: Cell<Option<Box<Store>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct Store {
    /// Unbound blocks, without members.
    spare: Option<Cluster>,
    /// The current one is first.
    kernels: Vec<Remembered>,
}

struct Remembered {
    executable: Arc<dyn Executable>,
    block: [u32; 3],
    threads: Vec<Box<dyn Threads>>,
    nanoseconds_per_cluster: Option<u64>,
}

/// Lends this thread's store, turned to the job's kernel.
pub fn with<R>(job: &Job, body: impl FnOnce(&mut Store) -> R) -> R {
    // A launch from an exit-time destructor finds the store gone, and makes do with a new one.
    let mut store = STORE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    store.turn_to(job);
    let result = body(&mut store);
    let _ = STORE.try_with(|slot| slot.set(Some(store)));
    result
}

impl Store {
    fn turn_to(&mut self, job: &Job) {
        let matches =
            |kernel: &Remembered| Arc::ptr_eq(&kernel.executable, job.executable) && kernel.block == job.launch.block;
        match self.kernels.iter().position(matches) {
            Some(0) => {}
            Some(index) => self.kernels[..=index].rotate_right(1),
            None => {
                self.kernels.truncate(KEPT_KERNELS - 1);
                let executable = Arc::clone(job.executable);
                let block = job.launch.block;
                self.kernels
                    .insert(0, Remembered { executable, block, threads: Vec::new(), nanoseconds_per_cluster: None });
            }
        }
    }

    /// How long a cluster of this kernel took the last time.
    pub fn cost(&mut self) -> &mut Option<u64> {
        &mut self.kernels[0].nanoseconds_per_cluster
    }

    /// A cluster that is bound to the job's launch.
    pub fn take(&mut self, job: &Job) -> Cluster {
        let mut cluster = self.spare.take().unwrap_or_default();
        cluster.blocks.resize_with(job.order.blocks_per_cluster as usize, BlockState::default);
        for block in cluster.blocks.iter_mut() {
            block.bind(job.launch);
        }
        if cluster.blocks.len() > 1 {
            BlockState::link_cluster(&mut cluster.blocks);
        }
        for block in &mut cluster.blocks {
            let kept = self.kernels[0].threads.pop();
            let mut threads = kept.unwrap_or_else(|| Arc::clone(job.executable).threads(job.launch));
            threads.bind(block);
            cluster.members.push(Member::new(threads));
        }
        cluster
    }

    /// Keeps one cluster, and frees any others.
    pub fn give_back(&mut self, mut cluster: Cluster) {
        cluster.finish();
        if self.spare.is_none() {
            for block in &mut cluster.blocks {
                block.unbind();
            }
            self.kernels[0].threads.extend(cluster.members.drain(..).map(|member| member.threads));
            self.spare = Some(cluster);
        }
    }
}
