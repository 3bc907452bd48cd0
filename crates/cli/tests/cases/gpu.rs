//! The cases under the GPU's tools: on a card if there is one, and always with the CPU device's driver behind the
//! interposer, which then runs the instrumented PTX.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::Trial;

use crate::case::{Case, entries, needing, stdout_of};
use crate::outputs::prints_its_recording;
use crate::{findings, profiles};

pub const CARD: &str = "card";
pub const INTERPOSER: &str = "interposer";

/// Programs of `tests/cases/isa` that need no more of the runtime than `runtime_on_driver.cpp` has.
const PLAIN_PROGRAMS: [&str; 13] = [
    "coop_groups",
    "core_atomics",
    "core_barriers",
    "core_memory_spaces",
    "core_params_and_globals",
    "core_printf",
    "core_warp_ops",
    "hopper_clusters",
    "hopper_mbarrier_bulk",
    "hopper_tma",
    "hopper_wgmma",
    "tensor_cp_async",
    "tensor_wmma",
];

/// The programs of `tests/cases/api` that print whether a launch has ended yet, which profiling changes.
const SEE_THE_TOOLS: [&str; 3] = ["rt_events", "rt_sticky_fault", "rt_stream_order"];

/// Mutations of `tests/programs/check` that twins cannot find, with words that the summary must then have.
const BLIND_SPOTS: [(&str, &str, &str); 12] = [
    ("asynchrony", "init_not_visible", "before its initialisation"),
    ("asynchrony", "read_not_fenced", "proxy fence"),
    ("asynchrony", "first_product_not_fenced", "`wgmma.fence`"),
    ("asynchrony", "store_abandoned", "a block that has ended"),
    ("asynchrony", "peer_has_ended", "a block that has ended"),
    ("hopper", "copied_garbage", "data that is copied"),
    ("memory", "heap_overrun", "`malloc`"),
    ("memory", "star_precision", "`printf`"),
    ("order", "partial_warp_sync", "mask is too narrow"),
    ("order", "payload_beside_flag", "beside a flag"),
    ("order", "last_holder_not_fenced", "wait or fence"),
    ("streams", "graph_edge", "branches of a graph"),
];

/// Those that twins do find, with the kind of the finding.
const MUTATIONS: [(&str, &str, &str); 6] = [
    ("asynchrony", "operand_not_fenced", "shared-race"),
    ("large_grids", "last_warp_partial", "warp-mask"),
    ("memory", "garbage_in_local", "uninitialized-read"),
    ("memory", "other_half", "warp-mask"),
    ("memory", "short_last_warp", "warp-mask"),
    ("memory", "short_only_warp", "warp-mask"),
];

/// NVIDIA's runtime works only on NVIDIA's driver, so this library takes its place.
static RUNTIME: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libcudart_on_driver.so");
    let source = entries("tests/programs/gpu").into_iter().find(|path| path.ends_with("runtime_on_driver.cpp"));
    let mut nvcc = Command::new(env!("CARGO_BIN_EXE_softwarp"));
    // Without its symbols, reports name the case's own lines.
    nvcc.args(["nvcc", "-std=c++17", "-shared", "-cudart=none", "-Xcompiler=-fPIC", "-Xlinker=-s", "-ldl", "-o"]);
    stdout_of(nvcc.arg(&library).arg(source.unwrap()), 0).unwrap();
    library
});

pub fn without_card() -> [(&'static str, OsString); 2] {
    [("SOFTWARP_DRIVER", "cpu".into()), ("LD_PRELOAD", RUNTIME.clone().into())]
}

pub fn has_card() -> bool {
    // The device file can be left behind on a machine with no driver to open it.
    fs::File::open("/dev/nvidiactl").is_ok()
}

pub fn trials() -> Vec<Trial> {
    let on_card = trials_on(CARD).into_iter().map(|trial| needing("a GPU", has_card(), trial));
    on_card.chain(trials_on(INTERPOSER)).chain(mutations()).collect()
}

/// Not on a card, where some of these mistakes can hang.
fn mutations() -> impl Iterator<Item = Trial> {
    let cases = Case::all_in("tests/programs/check");
    let named = BLIND_SPOTS.map(|(program, scenario, words)| (program, scenario, "not checked:", words));
    let found = MUTATIONS.map(|(program, scenario, kind)| (program, scenario, "error[", kind));
    named.into_iter().chain(found).map(move |(program, scenario, start, words)| {
        let case = cases.iter().find(|case| case.path.file_stem().unwrap() == program).unwrap();
        case.trial(&format!("gpu::{INTERPOSER}::{scenario}"), move |case| {
            let output = case.command("check", INTERPOSER).args(["--", scenario]).output()?;
            let said = String::from_utf8(output.stderr)?;
            let is_said = said.lines().any(|line| line.contains(start) && line.contains(words));
            if is_said { Ok(()) } else { Err(format!("wanted `{words}` in: {said}").into()) }
        })
    })
}

fn trials_on(way: &'static str) -> Vec<Trial> {
    let mut trials = Vec::new();
    let name = |test: &str| format!("gpu::{way}::{test}");
    for case in Case::all_in("tests/cases/bugs").into_iter().chain(Case::all_in("tests/programs/gpu")) {
        // A deadlock would hang a card.
        let is_findable = |(kind, _): &(String, u64)| kind != "deadlock";
        if findings::marks(&case, "BUG: ").iter().any(is_findable) {
            let finds = move |case: &Case| findings::finds(case, case.command("check", way), "BUG: ", &[]).map(drop);
            trials.push(case.trial(&name("bug"), finds));
        }
        let passes = move |case: &Case| findings::passes(case.command_with_flags("check", way, "-DFIXED"));
        trials.push(case.trial(&name("fixed"), passes));
    }
    for case in Case::all_in("tests/programs/gpu") {
        let passes = move |case: &Case| findings::passes(case.command_with_flags("profile", way, "-DFIXED"));
        trials.push(case.trial(&name("profile"), passes));
    }
    for case in Case::all_in("tests/cases/counters") {
        trials.push(case.trial(&name("counts"), move |case| profiles::counts_as_recorded(case, way)));
    }
    for case in Case::all_in("tests/cases/counters/tensor") {
        trials.push(case.trial(&name("counts"), move |case| profiles::counts_tiles_as_recorded(case, way)));
    }
    let is_plain = |case: &Case| PLAIN_PROGRAMS.iter().any(|plain| case.path.file_stem().unwrap() == *plain);
    for case in Case::all_in("tests/cases/isa").into_iter().filter(|case| way == CARD || is_plain(case)) {
        trials.push(case.trial(&name("profile"), move |case| prints_its_recording(case, case.command("profile", way))));
        trials.push(case.trial(&name("check"), move |case| {
            let mut command = case.command("check", way);
            command.args(["--ignore", "leak"]);
            prints_its_recording(case, command)
        }));
    }
    let is_unchanged =
        |case: &Case| way == CARD && !SEE_THE_TOOLS.contains(&case.path.file_stem().unwrap().to_str().unwrap());
    for case in Case::all_in("tests/cases/api").into_iter().filter(is_unchanged) {
        trials.push(case.trial(&name("profile"), move |case| prints_its_recording(case, case.command("profile", way))));
    }
    trials
}
