//! The attributes of launches, kernel nodes and streams: which of them each takes, and which values are refused.

use softwarp_abi::attribute::launch::*;
pub use softwarp_abi::attribute::launch::{CLUSTER, COOPERATIVE, PRIORITY};
use softwarp_device::{Attribute, Error, HintValue, Result, card, ensure};

const IGNORE: u32 = 0;
const CLUSTER_POLICY: u32 = 5;
pub const PREFERRED_CLUSTER: u32 = 11;
const CARVEOUT: u32 = 14;
const NVLINK_SCHEDULING: u32 = 16;

/// What an attribute is set on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Launch,
    Node,
    Stream,
}

pub fn value(integers: &[u32]) -> HintValue {
    std::array::from_fn(|index| integers.get(index).copied().unwrap_or(0))
}

pub fn check_id(holder: Holder, id: u32) -> Result<()> {
    let is_taken = match id {
        ACCESS_POLICY_WINDOW | PRIORITY | SYNC_DOMAIN_MAP | SYNC_DOMAIN => true,
        COOPERATIVE | CLUSTER | CLUSTER_POLICY | DEVICE_UPDATABLE | CARVEOUT | NVLINK_SCHEDULING => {
            holder != Holder::Stream
        }
        IGNORE | PROGRAMMATIC_SERIALIZATION | PROGRAMMATIC_EVENT | PREFERRED_CLUSTER | COMPLETION_EVENT => {
            holder == Holder::Launch
        }
        SYNCHRONIZATION_POLICY => holder == Holder::Stream,
        _ => false,
    };
    ensure(is_taken, Error::InvalidValue)
}

pub fn check(holder: Holder, id: u32, value: &HintValue) -> Result<()> {
    check_id(holder, id)?;
    let first = value[0];
    let is_valid = match id {
        ACCESS_POLICY_WINDOW => is_valid_window(value),
        SYNCHRONIZATION_POLICY => (1..=4).contains(&first),
        CLUSTER_POLICY => first <= 2,
        SYNC_DOMAIN | NVLINK_SCHEDULING => first <= 1,
        // A byte for the default domain, and one for the remote one.
        SYNC_DOMAIN_MAP => first.to_le_bytes()[..2]
            .iter()
            .all(|&domain| u32::from(domain) < card().limit(Attribute::MemSyncDomainCount).max(1)),
        CARVEOUT => first <= 100,
        _ => true,
    };
    ensure(is_valid, Error::InvalidValue)
}

fn is_valid_window(value: &HintValue) -> bool {
    const PERSISTING: u32 = 2;
    let [_, _, size_low, size_high, hit_ratio, _, on_miss, ..] = *value;
    let fits = size_high == 0 && size_low <= card().limit(Attribute::MaxAccessPolicyWindowSize);
    fits && (0.0..=1.0).contains(&f32::from_bits(hit_ratio)) && on_miss != PERSISTING
}
