//! The registers and stack of a kernel on the card, from the report of NVIDIA's assembler.

use std::collections::BTreeMap;
use std::io;
use std::sync::Once;

use parking_lot::Mutex;
use softwarp_cache::Key;
use softwarp_ptx as ptx;

use super::assembler;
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

/// Each run of the assembler reads the whole module, but compiling kernels that are never launched costs more. So
/// kernels are assembled one by one, until so many have been asked for that the rest are likely to follow.
fn cached_report(module: &ptx::Module, name: &str) -> io::Result<String> {
    let Some(cache) = cache() else { return assemble(module, Some(name)) };
    let key_of_all = Key::new().with(&settings().ptxas).with(card().capability()).with(module.original_text());
    let key_of_one = key_of_all.clone().with(name);
    if let Some(report) = [&key_of_all, &key_of_one].into_iter().find_map(|key| cache.get(CACHE_SECTION, key)) {
        return Ok(String::from_utf8_lossy(&report).into_owned());
    }
    // Another kernel's mistake must not cost this one its report.
    let of_all = is_time_for_all(module).then(|| assemble(module, None).ok()).flatten();
    let (key, report) = match of_all {
        Some(report) => (key_of_all, report),
        None => (key_of_one, assemble(module, Some(name))?),
    };
    // A cache that cannot be written costs only time.
    let _ = cache.put(CACHE_SECTION, &key, report.as_bytes());
    Ok(report)
}

/// Counts a request for one of the module's kernels, and is true once: when a quarter have been asked for.
fn is_time_for_all(module: &ptx::Module) -> bool {
    // By the address of the module's text. One that is used again only brings the moment forward, or loses it.
    static REQUESTS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
    let kernels = module.text().matches(".entry").count();
    let mut requests = REQUESTS.lock();
    let count = requests.entry(module.text().as_ptr().addr()).or_default();
    *count += 1;
    *count == (kernels / 4).max(2)
}

/// The report on one kernel, or on all.
fn assemble(module: &ptx::Module, name: Option<&str>) -> io::Result<String> {
    let mut options = vec!["--verbose"];
    options.extend(name.into_iter().flat_map(|name| ["--entry", name]));
    options.extend(ptx::fatbin::ptxas_options(module.original_text()));
    let mut outcome = assembler::run(module, &options)?;
    if !outcome.succeeded {
        // Code that calls into other modules can only be assembled as an object.
        options.push("--compile-only");
        outcome = assembler::run(module, &options)?;
    }
    if !outcome.succeeded {
        return Err(io::Error::other(outcome.log.lines().next().unwrap_or("ptxas failed").to_owned()));
    }
    Ok(outcome.log)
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
