//! The architectures that code is built for, and which devices run it.

use std::fmt;

/// What follows `sm_` or `compute_`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    /// As in 90 for compute capability 9.0.
    pub capability: u32,
    reach: Reach,
}

/// From the widest to the narrowest, which a device prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Portable,
    /// The suffix `f`: later devices of the same major version.
    Family,
    /// The suffix `a`: that capability alone.
    Specific,
}

impl Architecture {
    pub fn portable(capability: u32) -> Self {
        Self { capability, reach: Reach::Portable }
    }

    pub fn family(capability: u32) -> Self {
        Self { capability, reach: Reach::Family }
    }

    pub fn specific(capability: u32) -> Self {
        Self { capability, reach: Reach::Specific }
    }

    /// Reads a name like `sm_90a` or `compute_100f`.
    pub fn parse(name: &str) -> Option<Self> {
        let rest = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"))?;
        let (number, reach) = match (rest.strip_suffix('a'), rest.strip_suffix('f')) {
            (Some(number), _) => (number, Reach::Specific),
            (_, Some(number)) => (number, Reach::Family),
            _ => (rest, Reach::Portable),
        };
        Some(Self { capability: number.parse().ok()?, reach })
    }

    pub fn is_portable(self) -> bool {
        self.reach == Reach::Portable
    }

    /// Whether a device of this capability can compile PTX for the architecture.
    pub fn ptx_runs_on(self, device: u32) -> bool {
        match self.reach {
            Reach::Portable => self.capability <= device,
            Reach::Family | Reach::Specific => self.machine_code_runs_on(device),
        }
    }

    /// Machine code never runs on another major version.
    pub fn machine_code_runs_on(self, device: u32) -> bool {
        match self.reach {
            Reach::Portable | Reach::Family => self.capability <= device && self.capability / 10 == device / 10,
            Reach::Specific => self.capability == device,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.reach {
            Reach::Portable => "",
            Reach::Family => "f",
            Reach::Specific => "a",
        };
        write!(formatter, "{}{suffix}", self.capability)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_narrows_the_devices_that_run_the_code() {
        let devices = [75, 80, 86, 90, 100, 103, 120];
        let cases: [(&str, &[u32], &[u32]); 5] = [
            ("sm_80", &[80, 86, 90, 100, 103, 120], &[80, 86]),
            ("compute_86", &[86, 90, 100, 103, 120], &[86]),
            ("sm_90a", &[90], &[90]),
            ("sm_100a", &[100], &[100]),
            ("compute_100f", &[100, 103], &[100, 103]),
        ];
        for (name, with_ptx, with_machine_code) in cases {
            let architecture = Architecture::parse(name).unwrap();
            let running = |runs: fn(Architecture, u32) -> bool| -> Vec<u32> {
                devices.into_iter().filter(|&device| runs(architecture, device)).collect()
            };
            assert_eq!(running(Architecture::ptx_runs_on), with_ptx, "{name}");
            assert_eq!(running(Architecture::machine_code_runs_on), with_machine_code, "{name}");
            assert!(name.ends_with(&format!("_{architecture}")));
        }
        assert_eq!(Architecture::parse("sm_90x"), None);
    }
}
