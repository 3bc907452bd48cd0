//! The host API of cuRAND. `softwarp-random` makes the sequences.

mod generator;
mod status;
mod tables;

use softwarp_device::report;

use crate::export::Section;

fn refuse(name: &str) -> status::Result<()> {
    Err(report::unsupported(name).into())
}

pub const SECTIONS: &[Section] = &[
    ("Generators", generator::EXPORTS),
    ("Tables and versions", tables::EXPORTS),
    (
        "Everything else",
        refused!(Library; curandCreatePoissonDistribution, curandDestroyDistribution, curandGenerateBinomial,
        curandGenerateBinomialMethod, curandGeneratePoissonMethod),
    ),
];
