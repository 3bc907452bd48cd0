//! cuBLAS and cuBLASLt. A routine checks its arguments and describes its operands; `softwarp-blas` does the sums.

#[macro_use]
mod routine;

mod call;
mod factor;
mod gemm;
mod handle;
mod level1;
mod level2;
mod level3;
mod lt;
mod operand;
mod refused;
mod status;
mod transfer;
mod xt;

use crate::export::Section;

pub const SECTIONS: &[Section] = &[
    ("Handles, versions and statuses", handle::EXPORTS),
    ("Copies", transfer::EXPORTS),
    ("Level 1", level1::EXPORTS),
    ("Level 2", level2::EXPORTS),
    ("General matrix products", gemm::EXPORTS),
    ("The rest of level 3", level3::EXPORTS),
    ("Batched factorisations", factor::EXPORTS),
    ("cuBLASXt", xt::EXPORTS),
    ("cuBLASLt: descriptors", lt::descriptor::EXPORTS),
    ("cuBLASLt: products", lt::EXPORTS),
    ("Everything else", refused::EXPORTS),
];
