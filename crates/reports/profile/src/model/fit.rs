//! The few figures of the time model that no microbenchmark gives, and how well the model then does.
//!
//! `calibration/README.md` says how they were fitted, and to what.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use softwarp_card::Card;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fit {
    /// The exponent of the norm over the resources.
    pub resource_norm: f64,
    /// The same where copies run ahead of the computing, so that resources overlap better.
    pub pipelined_norm: f64,
    /// The exponent of the norm over working and waiting.
    pub waiting_norm: f64,
    /// With `n` blocks on a multiprocessor, `n` to minus this power of a block's stalls finds nothing else to run.
    pub lockstep_exponent: f64,
    /// The share of a warp's own chain that counts as such a stall, between barriers.
    pub exposed_chain: f64,
    /// The share of the slowest block's excess that comes after all the others.
    pub exposed_tail: f64,
    /// A warp's wait for its slowest lane on a busy card, over the latency of one load on an idle one.
    pub loaded_latency: f64,
    /// L2's rate when neighbouring multiprocessors read the same, over its measured rate.
    pub shared_read_gain: f64,
    /// The share of L2 that a working set can fill and still be there for the next launch.
    pub l2_kept_between_launches: f64,
    /// The share of L2 that keeps data while a launch streams more through it.
    pub l2_kept_within_launch: f64,
    /// The instructions that each warp runs, and that are not in the PTX.
    pub warp_setup_slots: f64,
    /// For a load from constant memory at a computed address.
    pub constant_load_cycles: f64,
    /// A multiprocessor starts a bulk copy once in so many cycles, and one warp once in so many.
    pub bulk_copy_cycles: f64,
    pub bulk_copy_latency: f64,
    /// The share of the peak rate, of arithmetic or of memory, that a library's large call reaches.
    pub library_share: f64,
    /// What cuBLAS spends on the host before it launches a matrix product.
    pub product_choice_us: f64,
}

impl Fit {
    /// A card that has not been fitted has the standard card's.
    pub(super) fn of(card: &Card) -> Self {
        static FITS: LazyLock<BTreeMap<String, Fit>> = LazyLock::new(|| {
            serde_json::from_str(include_str!("../../calibration/fits.json")).expect("the file maps cards to fits")
        });
        *FITS.get(&card.name).unwrap_or_else(|| &FITS[&Card::standard().name])
    }
}

/// Over the programs that were held out, for a card on which they have been timed.
pub(super) fn median_error(card: &Card) -> Option<f64> {
    let errors: BTreeMap<&str, f64> = serde_json::from_str(include_str!("../../calibration/median_errors.json"))
        .expect("the file maps cards to numbers");
    errors.get(card.name.as_str()).copied()
}
