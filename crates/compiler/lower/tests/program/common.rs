//! Links modules for the tests.

use std::fs;
use std::path::{Path, PathBuf};

use softwarp_lower::{Error, Program};
use softwarp_ptx::Module;

pub fn link(texts: &[&str]) -> Result<Program, Error> {
    Program::link(texts.iter().map(|&text| Module::index(text)).collect::<Result<_, _>>()?)
}

/// The PTX files of the snapshots, in a fixed order.
pub fn samples() -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/program/snapshots");
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "ptx"));
    paths.sort();
    assert!(!paths.is_empty());
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// A module with these declarations, which start on its first line.
pub fn module(declarations: &str) -> String {
    format!(".version 8.0 .target sm_90 .address_size 64 {declarations}")
}
