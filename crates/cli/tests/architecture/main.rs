//! Holds the source to what ARCHITECTURE.md says of its structure.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use source::{Crate, ModulePath};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The folder of every crate.
fn crates_in(folder: &Path) -> Vec<PathBuf> {
    if folder.join("Cargo.toml").exists() {
        return vec![folder.to_owned()];
    }
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).flat_map(|path| crates_in(&path)).collect()
}

fn crates() -> Vec<PathBuf> {
    crates_in(&repository().join("crates"))
}

/// The crates in ARCHITECTURE.md's table, from the top. A row may name several of one group.
fn documented_crates() -> Vec<PathBuf> {
    let text = fs::read_to_string(repository().join("ARCHITECTURE.md")).unwrap();
    let table = text.lines().skip_while(|line| !line.starts_with("| In `crates/`")).skip(2);
    let mut crates = Vec::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        let mut group = repository().join("crates");
        for name in row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2) {
            let folder = group.join(name);
            group = folder.parent().unwrap().to_owned();
            crates.push(folder);
        }
    }
    crates
}

/// The package's name, and those of its dependencies. Tests may depend on anything.
fn manifest(folder: &Path) -> (String, Vec<String>) {
    let text = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
    let name = text.lines().find_map(|line| line.strip_prefix("name = ")).unwrap().trim_matches('"');
    let section = text.lines().skip_while(|&line| line != "[dependencies]").skip(1);
    let entries = section.take_while(|line| !line.starts_with('['));
    (name.to_owned(), entries.filter_map(|line| line.split(['.', ' ']).next()).map(str::to_owned).collect())
}

#[test]
fn the_table_lists_every_crate() {
    assert_eq!(BTreeSet::from_iter(documented_crates()), BTreeSet::from_iter(crates()));
}

#[test]
fn a_crate_depends_only_on_those_above_it() {
    let manifests: Vec<_> = documented_crates().iter().map(|folder| manifest(folder)).collect();
    for (row, (name, dependencies)) in manifests.iter().enumerate() {
        for (below, _) in &manifests[row..] {
            assert!(!dependencies.contains(below), "{name} depends on {below}, which ARCHITECTURE.md lists below it");
        }
    }
}

#[test]
fn a_crate_without_unsafe_code_forbids_it() {
    let mut folders = crates();
    folders.retain(|folder| {
        let source = Crate::read(folder);
        !source.has_unsafe && !source.forbids_unsafe
    });
    assert!(folders.is_empty(), "these need #![forbid(unsafe_code)]: {folders:#?}");
}

#[test]
fn files_import_each_other_one_way() {
    let mut circles = Vec::new();
    for folder in crates() {
        if let Some(circle) = find_circle(&Crate::read(&folder).imports()) {
            circles.push(format!("{}: {circle}", folder.display()));
        }
    }
    assert!(circles.is_empty(), "move what these files share into a file of its own:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_through_exports_and_groups() {
    let source = |b| {
        let root = "mod a; mod b; pub use a::A; pub use b::inner::B as Renamed;";
        Crate::of([("", root), ("a", "use crate::{Renamed, c::C};"), ("b", "pub mod inner;"), ("b/inner", b)])
    };
    let circle = |b| find_circle(&source(b).imports());
    assert_eq!(circle("fn f() { super::super::A::new() }").unwrap(), "a -> b::inner -> a");
    assert_eq!(circle("// crate::A\nconst A: &str = \"crate::A\"; mod tests { use crate::A; }"), None);
}

/// The shortest circle, if there is any.
fn find_circle(imports: &BTreeMap<ModulePath, BTreeSet<ModulePath>>) -> Option<String> {
    let through = |start: &ModulePath| {
        let mut seen = BTreeSet::new();
        let mut routes = std::collections::VecDeque::from([vec![start.clone()]]);
        while let Some(route) = routes.pop_front() {
            for next in imports[route.last()?].iter().filter(|&next| seen.insert(next)) {
                let longer = [route.as_slice(), std::slice::from_ref(next)].concat();
                if next == start {
                    return Some(longer);
                }
                routes.push_back(longer);
            }
        }
        None
    };
    let circle = imports.keys().filter_map(through).min_by_key(Vec::len)?;
    Some(circle.iter().map(|module| module.join("::")).collect::<Vec<_>>().join(" -> "))
}
