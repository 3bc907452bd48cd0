//! The registers and stack of a kernel on the card, from the report of NVIDIA's assembler.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Once;

use softwarp_cache::Key;
use softwarp_card::Architecture;
use softwarp_ptx as ptx;

use crate::settings::cache;
use crate::{Result, card, report, settings};

const CACHE_SECTION: &str = "resources";

/// Assumed without a report: the most with which registers never limit occupancy.
const ASSUMED_REGISTERS: u32 = 32;

/// For one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub registers: u32,
    /// For the whole block.
    pub barriers: u32,
    pub stack_bytes: u32,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
    /// False if the assembler could not be asked, and the figures are assumed.
    pub reported: bool,
}

pub fn of(module: Result<&ptx::Module>, name: &str) -> Resources {
    static EXPLAINED: Once = Once::new();
    let report = module.map_err(io::Error::other).and_then(|module| cached_report(module, name));
    let parsed = report
        .and_then(|report| parse(&report, name).ok_or_else(|| io::Error::other("ptxas did not report on the kernel")));
    parsed.unwrap_or_else(|error| {
        EXPLAINED.call_once(|| {
            let name = report::kernel_name(name);
            report::note(format_args!("assuming that kernel `{name}` uses {ASSUMED_REGISTERS} registers: {error}"));
        });
        Resources { registers: ASSUMED_REGISTERS, ..Resources::default() }
    })
}

fn cached_report(module: &ptx::Module, name: &str) -> io::Result<String> {
    let cache = cache();
    let key = Key::new().with(&settings().ptxas).with(card().capability()).with(module.original_text()).with(name);
    if let Some(report) = cache.and_then(|cache| cache.get(CACHE_SECTION, &key)) {
        return Ok(String::from_utf8_lossy(&report).into_owned());
    }
    let report = assemble(module, name)?;
    if let Some(cache) = cache {
        // A cache that cannot be written costs only time.
        let _ = cache.put(CACHE_SECTION, &key, report.as_bytes());
    }
    Ok(report)
}

fn assemble(module: &ptx::Module, name: &str) -> io::Result<String> {
    let ptxas = settings().ptxas.as_ref().ok_or_else(|| io::Error::other("there is no ptxas; run `softwarp setup`"))?;
    let mut source = tempfile::Builder::new().suffix(".ptx").tempfile()?;
    source.write_all(module.original_text().as_bytes())?;
    // PTX for one architecture or one family assembles only for that.
    let is_portable = Architecture::parse(module.target()).is_none_or(Architecture::is_portable);
    let architecture = if is_portable { &format!("sm_{}", card().capability()) } else { module.target() };
    let run = |extra: &[&str]| {
        let mut command = Command::new(ptxas);
        command.args(["--verbose", "--gpu-name", architecture, "--entry", name, "--output-file", "/dev/null"]);
        command.args(extra).arg(source.path()).env_remove("LD_PRELOAD").stdin(Stdio::null()).output()
    };
    let mut output = run(&[])?;
    if !output.status.success() {
        // Code that calls into other modules can only be assembled as an object.
        output = run(&["--compile-only"])?;
    }
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    if !output.status.success() {
        return Err(io::Error::other(report.lines().next().unwrap_or("ptxas failed").to_owned()));
    }
    Ok(report)
}

fn parse(report: &str, name: &str) -> Option<Resources> {
    let (_, section) = report.split_once(&format!("Function properties for {name}\n"))?;
    let number_before = |label: &str| section.split_once(label)?.0.split_whitespace().next_back()?.parse().ok();
    Some(Resources {
        registers: number_before(" registers")?,
        // Older assemblers do not say.
        barriers: number_before(" barriers").unwrap_or(1),
        stack_bytes: number_before(" bytes stack frame")?,
        spill_store_bytes: number_before(" bytes spill stores")?,
        spill_load_bytes: number_before(" bytes spill loads")?,
        reported: true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_come_from_the_kernels_own_section() {
        let report = "\
ptxas info    : Function properties for scan2
    8 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 12 registers, used 0 barriers
ptxas info    : Function properties for scan
    96 bytes stack frame, 40 bytes spill stores, 44 bytes spill loads
ptxas info    : Used 64 registers, used 1 barriers, 4096 bytes smem
";
        let expected = Resources {
            registers: 64,
            barriers: 1,
            stack_bytes: 96,
            spill_store_bytes: 40,
            spill_load_bytes: 44,
            reported: true,
        };
        assert_eq!(parse(report, "scan"), Some(expected));
        assert_eq!(parse(report, "sort"), None);
    }
}
