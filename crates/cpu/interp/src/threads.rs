//! The warps of one block, which take turns.

use std::sync::Arc;

use softwarp_semantics::{BlockState, Fault, Lanes, Launch, Position, Progress, Threads};

use crate::code::DecodedKernel;
use crate::fairness::{GiveWay, SeededSchedule};
use crate::warp::{Context, Warp};

pub struct Block {
    program: Arc<DecodedKernel>,
    warps: Vec<Warp>,
    /// The warps that have not ended, in the order of their turns.
    order: Vec<usize>,
    schedule: Option<SeededSchedule>,
    args: Vec<Lanes>,
    results: Vec<Lanes>,
}

impl Block {
    pub fn new(program: Arc<DecodedKernel>, launch: &Launch) -> Self {
        let warps = (0..launch.warps_per_block()).map(|index| Warp::new(index, &program, launch)).collect();
        let scratch = vec![[0; _]; program.widest];
        Self { program, warps, order: Vec::new(), schedule: None, args: scratch.clone(), results: scratch }
    }
}

impl Threads for Block {
    fn start(&mut self, block: &mut BlockState) {
        let launch = block.launch();
        self.schedule = launch.seed.map(|seed| SeededSchedule::new(seed, launch.linear_block_index(block.index())));
        for warp in self.warps.iter_mut() {
            warp.start(&self.program, block);
        }
        self.order.clear();
        self.order.extend(0..self.warps.len());
    }

    fn resume(&mut self, block: &mut BlockState) -> Result<Progress, Fault> {
        let Self { program, warps, order, schedule, args, results } = self;
        let mut context = Context { program, block, schedule, args, results };
        loop {
            if context.block.launch().is_cancelled() {
                return Ok(Progress::Cancelled);
            }
            if let Some(schedule) = context.schedule {
                schedule.shuffle(order);
            }
            let mut give_way = None;
            for &warp in order.iter() {
                give_way = give_way.max(warps[warp].take_turn(&mut context)?);
            }
            let block = &*context.block;
            order.retain(|&warp| block.live(warp as u32) != 0);
            if order.is_empty() {
                return Ok(Progress::Finished);
            }
            if give_way >= Some(GiveWay::Blocks) {
                return Ok(Progress::Polling);
            }
            if order.iter().all(|&warp| block.live(warp as u32) == block.blocked(warp as u32)) {
                return Ok(Progress::Blocked);
            }
        }
    }

    fn positions(&self, block: &BlockState) -> Vec<Position> {
        self.warps.iter().flat_map(|warp| warp.positions(&self.program, block)).collect()
    }
}
