//! Targets and versions of PTX, and what an instruction requires of them.

use softwarp_card::Architecture;

/// The major and minor numbers of `.version`.
pub type Version = (u32, u32);

/// The version that the table describes, which is that of CUDA 13.0.
pub const NEWEST_VERSION: Version = (9, 0);

/// Each major version, with its last minor one.
pub const VERSIONS: [Version; 9] = [(1, 5), (2, 3), (3, 2), (4, 3), (5, 1), (6, 5), (7, 8), (8, 8), NEWEST_VERSION];

/// Each target, with the version that brought it.
const TARGETS: [(&str, Version); 44] = [
    ("10", (1, 0)),
    ("11", (1, 0)),
    ("12", (1, 2)),
    ("13", (1, 2)),
    ("20", (2, 0)),
    ("21", (2, 0)),
    ("30", (3, 0)),
    ("32", (4, 0)),
    ("35", (3, 1)),
    ("37", (4, 1)),
    ("50", (4, 0)),
    ("52", (4, 1)),
    ("53", (4, 2)),
    ("60", (5, 0)),
    ("61", (5, 0)),
    ("62", (5, 0)),
    ("70", (5, 1)),
    ("72", (6, 1)),
    ("75", (6, 3)),
    ("80", (7, 0)),
    ("86", (7, 1)),
    ("87", (7, 4)),
    ("88", (7, 3)),
    ("89", (7, 8)),
    ("90", (7, 8)),
    ("90a", (8, 0)),
    ("100", (8, 6)),
    ("100a", (8, 6)),
    ("100f", (8, 8)),
    ("101", (8, 6)),
    ("101a", (8, 6)),
    ("101f", (8, 8)),
    ("103", (8, 8)),
    ("103a", (8, 8)),
    ("103f", (8, 8)),
    ("110", (9, 0)),
    ("110a", (9, 0)),
    ("110f", (9, 0)),
    ("120", (8, 7)),
    ("120a", (8, 7)),
    ("120f", (8, 8)),
    ("121", (8, 8)),
    ("121a", (8, 8)),
    ("121f", (8, 8)),
];

/// Every target, with the least version that can name it.
pub fn targets() -> impl DoubleEndedIterator<Item = (Architecture, Version)> {
    TARGETS.into_iter().map(|(digits, version)| (target(digits), version))
}

fn target(digits: &str) -> Architecture {
    Architecture::parse(&format!("sm_{digits}")).expect("a target")
}

/// Whether a target has the features that `least` brought.
fn includes(mut target: Architecture, least: Architecture) -> bool {
    // PTX 9.0 renamed sm_101 to sm_110.
    if target.capability == 101 {
        target.capability = 110;
    }
    if least == Architecture::specific(least.capability) {
        return target == least;
    }
    least.ptx_runs_on(target.capability) && (least.is_portable() || !target.is_portable())
}

/// The `.target` and `.version` of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub target: Architecture,
    pub version: Version,
}

impl Dialect {
    /// All that the engines can run lies within this one.
    pub fn implemented() -> Self {
        Self { target: Architecture::specific(90), version: NEWEST_VERSION }
    }
}

/// The least target and version that have some feature.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requirement {
    /// Any one of these will do. Empty if every target does.
    pub targets: Vec<Architecture>,
    pub version: Version,
}

impl Requirement {
    /// Reads what follows an `@` in the table.
    pub(crate) fn parse(text: &str) -> Self {
        let (targets, version) = text.split_once('/').unwrap_or((text, "0.0"));
        let targets = targets.split_terminator('+').map(target);
        let (major, minor) = version.split_once('.').expect("a version");
        let number = |digits: &str| digits.parse().expect("a version's number");
        Self { targets: targets.collect(), version: (number(major), number(minor)) }
    }

    pub fn is_met(&self, dialect: Dialect) -> bool {
        self.admits(dialect.target) && dialect.version >= self.version
    }

    fn admits(&self, target: Architecture) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|&least| includes(target, least))
    }

    /// What a module of this dialect lacks, in words that follow the name of the feature.
    pub fn complaint(&self, dialect: Dialect) -> Option<String> {
        if !self.admits(dialect.target) {
            let name =
                |target: &Architecture| format!("sm_{target}{}", if target.is_portable() { " or later" } else { "" });
            let names: Vec<String> = self.targets.iter().map(name).collect();
            return Some(format!("needs .target {}, and the module has sm_{}", names.join(" or "), dialect.target));
        }
        let (major, minor) = self.version;
        let (own_major, own_minor) = dialect.version;
        (dialect.version < self.version)
            .then(|| format!("needs .version {major}.{minor} or later, and the module has {own_major}.{own_minor}"))
    }
}
