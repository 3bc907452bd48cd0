//! Each word of a command line reaches softwarp, the compiler or the program, as the user meant it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Run, Scratch, fixture};

#[test]
fn all_after_a_program_is_its_own() {
    let folder = Scratch::new();
    folder.softwarp("run ./app --seed 42 --device cpu -h").expect(0).prints("[--seed][42][--device][cpu][-h]");
    folder.softwarp("run ./app -- -x -- y").expect(0).prints("[-x][--][y]");
}

#[test]
fn flags_and_files_after_a_source_are_the_compilers() {
    let folder = Scratch::new();
    let main = "#include <cstdio>\nint f();\nint main(int, char **v) { printf(\"%d %s %s\", f(), v[1], v[2]); }\n";
    fs::write(folder.file("main.cu"), main).unwrap();
    fs::write(folder.file("f.cpp"), "int f() { return N; }\n").unwrap();
    folder.softwarp("run main.cu f.cpp 64 -O3 -D N=7 --timeout 600 -lcublas -- -O1").expect(0).prints("7 64 -O1");
    folder.softwarp("run main.cu --size 3").expect(125).says(&["`--size`", "put `--` before it"]);
}

#[test]
fn a_python_script_needs_no_interpreter_named() {
    let folder = Scratch::new();
    fs::write(folder.file("train.py"), "#!/usr/bin/env python3\r\nimport sys\r\nprint(sys.argv[1:])\r\n").unwrap();
    for mode in [0o644, 0o755] {
        fs::set_permissions(folder.file("train.py"), PermissionsExt::from_mode(mode)).unwrap();
        folder.softwarp("run train.py --seed 1").expect(0).prints("['--seed', '1']\n");
    }
}

#[test]
fn a_name_that_is_here_and_on_path_is_told_apart() {
    let folder = Scratch::new();
    fs::rename(folder.file("app"), folder.file("sort")).unwrap();
    folder.softwarp("run sort").expect(0).prints("").says(&["/sort, which is on PATH", "./sort"]);
    assert_eq!(folder.softwarp("run ./sort x").expect(0).prints("[x]").stderr, "");
}

#[test]
fn no_escape_code_in_a_name_reaches_the_terminal() {
    let folder = Scratch::new();
    fs::create_dir(folder.file("x\x1b[31m\u{9b}")).unwrap();
    fs::copy(fixture("verdict.cu"), folder.file("x\x1b[31m\u{9b}/a.cu")).unwrap();
    for (words, status) in [
        ("check x\x1b[31m\u{9b}/a.cu overrun \x1b[2J", 1),
        ("profile x\x1b[31m\u{9b}/a.cu", 0),
        ("run missing\x1b[2J", 125),
        ("run --seed \x1b]0;\u{9b} true", 125),
        ("check --kernel \x1b[2J ./app", 125),
    ] {
        let said = folder.softwarp(words).expect(status).stderr;
        assert!(!said.contains(['\x1b', '\u{9b}']), "{said:?}");
    }
}
