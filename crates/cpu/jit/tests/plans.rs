//! Snapshots of the analysis: each `plans/NAME.ptx` with its `plans/NAME.plan`.
//!
//! A file's first line is `// block X Y Z gang WIDTHxROWS`. `SOFTWARP_BLESS=1` rewrites the snapshots.

use std::fs;
use std::path::Path;

use softwarp_jit::{Gang, Host, explain};
use softwarp_lower::Program;
use softwarp_ptx::Module;

fn plan(source: &str) -> String {
    let words: Vec<&str> = source.lines().next().unwrap().split_whitespace().collect();
    let block = [2, 3, 4].map(|place| words[place].parse().unwrap());
    let program = Program::link(vec![Module::index(source.to_owned()).unwrap()]).unwrap();
    explain(&program.lower("kernel").unwrap(), block, &Host::WIDEST, Gang::parse(words[6]))
}

#[test]
fn plans_match_their_snapshots() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plans");
    let sources = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<_> = sources.filter(|path| path.extension().is_some_and(|extension| extension == "ptx")).collect();
    assert!(!sources.is_empty());
    for source in sources {
        let actual = plan(&fs::read_to_string(&source).unwrap());
        let snapshot = source.with_extension("plan");
        if std::env::var_os("SOFTWARP_BLESS").is_some() {
            fs::write(&snapshot, &actual).unwrap();
        }
        assert!(fs::read_to_string(&snapshot).unwrap() == actual, "{} is now:\n{actual}", snapshot.display());
    }
}
