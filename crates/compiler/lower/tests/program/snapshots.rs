//! Lowers each `snapshots/NAME.ptx` and compares the IR with `NAME.ir`. Set `SOFTWARP_BLESS=1` to write
//! the files anew.

use std::fs;

use crate::common;

#[test]
fn the_ir_matches_its_snapshots() {
    let mut stale = Vec::new();
    for (path, text) in common::samples() {
        let program = common::link(&[&text]).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let lower = |name| program.lower(name).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let actual = program.kernel_names().map(|name| format!("{:#}", lower(name))).collect::<Vec<_>>().join("\n");
        let snapshot = path.with_extension("ir");
        if std::env::var_os("SOFTWARP_BLESS").is_some() {
            fs::write(&snapshot, &actual).unwrap();
        } else if fs::read_to_string(&snapshot).ok().as_ref() != Some(&actual) {
            eprintln!("{} should now read:\n{actual}", snapshot.display());
            stale.push(snapshot);
        }
    }
    assert!(stale.is_empty(), "these snapshots differ: {stale:?}");
}

#[test]
fn printed_functions_lower_to_the_same_ir() {
    for (path, text) in common::samples() {
        let original = common::link(&[&text]).unwrap();
        let module = &original.modules()[0];
        let mut printed = text.clone();
        for item in module.items().iter().rev() {
            if matches!(item.kind, softwarp_ptx::ItemKind::Function { .. }) {
                printed.replace_range(item.span.range(), &module.function(item).unwrap().to_string());
            }
        }
        let reparsed = common::link(&[&printed]).unwrap();
        for name in original.kernel_names() {
            assert_eq!(original.lower(name), reparsed.lower(name), "{}", path.display());
        }
    }
}
