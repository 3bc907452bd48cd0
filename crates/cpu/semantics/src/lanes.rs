//! Values and sets across the 32 lanes of a warp.

use softwarp_ir::layout::WARP_SIZE;

/// One value for each lane, zero-extended. An inactive lane may hold anything.
pub type Lanes = [u64; WARP_SIZE];

/// A set of lanes, with bit `n` for lane `n`.
pub type LaneMask = u32;

pub const ALL_LANES: LaneMask = LaneMask::MAX;

/// The lanes of a set, lowest first.
#[inline]
pub fn each_lane(mut lanes: LaneMask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % WARP_SIZE);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

/// Those of `lanes` that pass a test.
#[inline]
pub fn lanes_where(lanes: LaneMask, mut test: impl FnMut(usize) -> bool) -> LaneMask {
    each_lane(lanes).fold(0, |passed, lane| passed | LaneMask::from(test(lane)) << lane)
}

/// Splits `lanes` into the sets that hold equal values, each with its value.
#[inline]
pub(crate) fn groups(mut lanes: LaneMask, values: &Lanes) -> impl Iterator<Item = (u64, LaneMask)> {
    std::iter::from_fn(move || {
        let value = values[each_lane(lanes).next()?];
        let differences = values.iter().fold(0, |bits, other| bits | (other ^ value));
        let group = if differences == 0 { lanes } else { lanes_where(lanes, |lane| values[lane] == value) };
        lanes &= !group;
        Some((value, group))
    })
}

#[inline]
pub(crate) fn copy_lanes(lanes: LaneMask, from: &[Lanes], to: &mut [Lanes]) {
    for (from, to) in from.iter().zip(to) {
        for lane in each_lane(lanes) {
            to[lane] = from[lane];
        }
    }
}

#[inline]
pub(crate) fn fill_lanes(lanes: LaneMask, value: u64, to: &mut Lanes) {
    if lanes == ALL_LANES {
        return to.fill(value);
    }
    for lane in each_lane(lanes) {
        to[lane] = value;
    }
}
