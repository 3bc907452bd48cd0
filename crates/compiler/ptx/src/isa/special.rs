//! The special registers.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::dialect::Requirement;
use super::modifiers::Type;
use crate::Scalar::{self, B32, Pred, U32, U64};

/// Names, their type, their components, and their requirement. A name with `<n>` stands for a numbered series.
const GROUPS: [(&str, Scalar, u32, &str); 14] = [
    ("%tid %ntid %ctaid %nctaid", U32, 4, ""),
    ("%laneid %warpid %nwarpid %smid %nsmid %clock %globaltimer_lo %globaltimer_hi %pm<8>", U32, 1, ""),
    ("%lanemask_eq %lanemask_le %lanemask_lt %lanemask_ge %lanemask_gt", U32, 1, ""),
    ("%envreg<32>", B32, 1, ""),
    ("%gridid %clock64 %globaltimer %pm<8>_64", U64, 1, ""),
    ("%total_smem_size %dynamic_smem_size", U32, 1, "/4.1"),
    ("%clock_hi", U32, 1, "/5.0"),
    ("%reserved_smem_offset_begin %reserved_smem_offset_end", B32, 1, "80/7.6"),
    ("%reserved_smem_offset_cap %reserved_smem_offset_<2>", B32, 1, "80/7.6"),
    ("%clusterid %nclusterid %cluster_ctaid %cluster_nctaid", U32, 4, "90/7.8"),
    ("%cluster_ctarank %cluster_nctarank", U32, 1, "90/7.8"),
    ("%is_explicit_cluster", Pred, 1, "90/7.8"),
    ("%current_graph_exec", U64, 1, "50/8.0"),
    ("%aggr_smem_size", U32, 1, "90/8.1"),
];

#[derive(Clone, Debug)]
pub struct SpecialRegister {
    pub ty: Type,
    /// 4 if it has the components `.x` to `.w`, or else 1.
    pub lanes: u32,
    pub requirement: Requirement,
}

static REGISTERS: LazyLock<FxHashMap<String, SpecialRegister>> = LazyLock::new(|| {
    let mut registers = FxHashMap::default();
    for (names, ty, lanes, requirement) in GROUPS {
        let register = SpecialRegister { ty: ty.into(), lanes, requirement: Requirement::parse(requirement) };
        for name in names.split(' ') {
            let names = match name.split(['<', '>']).collect::<Vec<_>>()[..] {
                [stem, count, end] => {
                    (0..count.parse().expect("a count")).map(|n: u32| format!("{stem}{n}{end}")).collect()
                }
                _ => vec![name.to_owned()],
            };
            registers.extend(names.into_iter().map(|name| (name, register.clone())));
        }
    }
    registers
});

pub fn special_register(name: &str) -> Option<&'static SpecialRegister> {
    REGISTERS.get(name)
}

pub fn special_registers() -> impl Iterator<Item = (&'static str, &'static SpecialRegister)> {
    REGISTERS.iter().map(|(name, register)| (name.as_str(), register))
}
