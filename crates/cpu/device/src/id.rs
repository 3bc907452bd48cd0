//! The identities of objects.

use std::sync::atomic::{AtomicU64, Ordering};

/// A number that no other object of this process has, or had.
pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
