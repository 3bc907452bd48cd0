//! What LLVM is told about memory and branches, and the metadata that says it.

/// Memory that LLVM may assume apart from every other kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    Any,
    Global,
    Shared,
    Local,
    Frame,
    /// The scheduler's states, the counters and the buffer shared with `semantics`.
    Control,
    /// Memory that does not change while generated code runs.
    Invariant,
}

/// How a load or store treats its memory.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub alias: Alias,
    pub align: usize,
    pub volatile: bool,
    /// A store that goes past the caches.
    pub streaming: bool,
}

impl Alias {
    pub fn aligned(self, align: usize) -> Touch {
        Touch { alias: self, align, volatile: false, streaming: false }
    }

    /// The metadata to append to an instruction, by the numbers in [`METADATA`].
    pub fn tag(self) -> &'static str {
        match self {
            Self::Any => "",
            Self::Global => ", !tbaa !11",
            Self::Shared => ", !tbaa !12",
            Self::Local => ", !tbaa !13",
            Self::Frame => ", !tbaa !14",
            Self::Control => ", !tbaa !15",
            Self::Invariant => ", !invariant.load !20",
        }
    }
}

pub const METADATA: &str = r#"
!0 = !{!"memory"}
!1 = !{!"global", !0}
!2 = !{!"shared", !0}
!3 = !{!"local", !0}
!4 = !{!"frame", !0}
!5 = !{!"control", !0}
!11 = !{!1, !1, i64 0}
!12 = !{!2, !2, i64 0}
!13 = !{!3, !3, i64 0}
!14 = !{!4, !4, i64 0}
!15 = !{!5, !5, i64 0}
!20 = !{}
!21 = !{!"branch_weights", i32 1, i32 100000}
!22 = !{!"branch_weights", i32 8, i32 1}
!23 = !{i32 1}
!24 = !{!"branch_weights", i32 1, i32 64}
"#;

/// How often a branch goes to its first target.
#[derive(Clone, Copy)]
pub enum Odds {
    Usually,
    Even,
    Seldom,
    Never,
}
