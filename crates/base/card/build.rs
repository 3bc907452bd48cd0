//! Lists the files in `cards`, so that adding a card takes nothing but its file.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=cards");
    let mut names = Vec::new();
    for entry in fs::read_dir("cards")? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".json").map(str::to_owned));
    }
    names.sort();
    let row = |name| format!(r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/cards/{name}.json"))),"#);
    let rows: String = names.iter().map(row).collect();
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("files.rs"), format!("&[{rows}]"))
}
