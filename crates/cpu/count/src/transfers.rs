//! Packs the memory that an intrinsic touches into the requests of a warp.
//!
//! `cp.async`, `ldmatrix` and `stmatrix` touch one piece for each lane, so they come out as they were written. The
//! rows of a `wmma` fragment or a bulk copy are cut into the widest pieces that a lane can move.

use softwarp_ir::Space;
use softwarp_profile::rules::{Action, Memory, Request, WARP_SIZE};
use softwarp_semantics::Transfer;

const WIDEST_PIECE: u64 = 16;

/// The unfinished requests of one execution of an intrinsic: at most one for each memory, action and size.
#[derive(Default)]
pub struct Packer {
    open: Vec<Request>,
}

impl Packer {
    pub fn add(&mut self, transfer: &Transfer, mut emit: impl FnMut(&Request)) {
        let memory = match transfer.space {
            Space::Global => Memory::Global,
            Space::Shared => Memory::Shared,
            _ => return,
        };
        let action = if transfer.writes { Action::Store } else { Action::Load };
        let size = 1 << (transfer.address | transfer.len | WIDEST_PIECE).trailing_zeros();
        let is_same_kind = |open: &Request| (open.memory, open.action, open.size) == (memory, action, size);
        let position = self.open.iter().position(is_same_kind).unwrap_or_else(|| {
            self.open.push(Request { memory, action, size, active: 0, addresses: [0; WARP_SIZE] });
            self.open.len() - 1
        });
        let request = &mut self.open[position];
        for offset in (0..transfer.len).step_by(size as usize) {
            let lane = request.active.trailing_ones();
            request.addresses[lane as usize] = transfer.address.wrapping_add(offset);
            request.active |= 1 << lane;
            if request.active == u32::MAX {
                emit(request);
                request.active = 0;
            }
        }
    }

    pub fn flush(&mut self, mut emit: impl FnMut(&Request)) {
        for request in self.open.drain(..).filter(|request| request.active != 0) {
            emit(&request);
        }
    }
}
