//! A part of the device that tasks compete for: the multiprocessors, or the copy engine of one direction.

use std::collections::VecDeque;

use super::Load;

/// The tasks that an engine remembers. A new task can use a gap among these, and no earlier one.
const REMEMBERED: usize = 128;

#[derive(Default)]
pub(super) struct Engine {
    /// In the order of their ends.
    booked: VecDeque<Booking>,
    /// The last end among the forgotten tasks.
    horizon: f64,
}

struct Booking {
    start: f64,
    end: f64,
    share: f64,
}

impl Engine {
    /// Books the earliest time from `ready` at which the load fits, and returns it.
    pub fn reserve(&mut self, ready: f64, load: Load) -> f64 {
        let mut start = ready.max(self.horizon);
        loop {
            let unfinished = self.booked.range(self.booked.partition_point(|booking| booking.end <= start)..);
            let mut in_the_way = unfinished.filter(|booking| booking.start < start + load.ms).peekable();
            let Some(first_end) = in_the_way.peek().map(|booking| booking.end) else { break };
            if in_the_way.map(|booking| booking.share).sum::<f64>() + load.share <= 1.0 {
                break;
            }
            start = first_end;
        }
        let end = start + load.ms;
        let position = self.booked.partition_point(|booking| booking.end <= end);
        self.booked.insert(position, Booking { start, end, share: load.share });
        if self.booked.len() > REMEMBERED
            && let Some(oldest) = self.booked.pop_front()
        {
            self.horizon = oldest.end;
        }
        start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_share_an_engine_and_fill_its_gaps() {
        let mut engine = Engine::default();
        let mut reserve = |ready, ms, share| engine.reserve(ready, Load { ms, share });
        assert_eq!([reserve(10.0, 5.0, 1.0), reserve(0.0, 4.0, 0.5), reserve(0.0, 4.0, 0.5)], [10.0, 0.0, 0.0]);
        assert_eq!([reserve(0.0, 4.0, 0.5), reserve(0.0, 4.0, 1.0)], [4.0, 15.0]);
    }
}
