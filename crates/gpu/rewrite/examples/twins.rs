//! Writes the twins of every kernel in a PTX file, for reading or for `ptxas`: `twins FILE.ptx FOLDER`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use softwarp_ptx::{ItemKind, Module};
use softwarp_rewrite::check::{self, Binding, BlockStorage, MAX_RACE_SITES, Shadows, TwinPlan};
use softwarp_rewrite::{KernelOutline, Source, Survey, count};

const THREADS: u32 = 256;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, file, folder] = &env::args().collect::<Vec<_>>()[..] else { return Err("usage: twins FILE FOLDER".into()) };
    let module = Module::index(fs::read_to_string(file)?)?;
    let stem = Path::new(file).file_stem().unwrap_or_default().display();
    for (number, item) in module.items().iter().enumerate() {
        let ItemKind::Function { name, is_kernel: true, has_body: true } = item.kind else { continue };
        let kernel = module.slice(name);
        let outline = match KernelOutline::of(&module, kernel) {
            Ok(outline) => outline,
            Err(error) => {
                eprintln!("{kernel}: {error}");
                continue;
            }
        };
        let addresses: Vec<_> = outline.variables.iter().map(|variable| (variable.name.clone(), 1 << 40)).collect();
        let source = Source { module: &module, kernel, addresses: &addresses };
        let survey = Survey::of(source, &outline, &outline.words)?;
        for (variant, ptx) in [
            ("bounds", check::instrument(source, &survey, &plan(&survey, false))?.ptx),
            ("all", check::instrument(source, &survey, &plan(&survey, true))?.ptx),
            ("count", count::instrument(source, &survey, THREADS, true)?.ptx),
        ] {
            fs::write(Path::new(folder).join(format!("{stem}.{number}.{variant}.ptx")), ptx)?;
        }
    }
    Ok(())
}

fn plan(survey: &Survey, shadows: bool) -> TwinPlan {
    let features = survey.features;
    let races =
        shadows && !features.has_unseen_order && !features.is_library_scan && features.accesses <= MAX_RACE_SITES;
    let binding = |pointer: &softwarp_rewrite::Pointer| {
        let race_granule = (races && pointer.writes()).then_some(pointer.granule);
        Binding::Buffer(Shadows { race_granule, planes: pointer.planes, written: shadows, footprint: shadows })
    };
    TwinPlan {
        threads: THREADS,
        block_bits: 12,
        cluster: [if survey.features.uses_clusters { 2 } else { 1 }, 1, 1],
        storage: BlockStorage::Global,
        divisions: true,
        reserved_shared: 0,
        static_shared: 4096,
        dynamic_shared: 0,
        pointers: survey.pointers.iter().map(binding).collect(),
        shared_races: races && survey.shared.race_granule.is_some(),
        shared_definedness: shadows && !survey.shared.has_unseen_writes,
        local_definedness: shadows,
        barriers: survey.features.can_diverge,
        masks: true,
    }
}
