//! `softwarp run FILE.cu`: when it builds again, and what it can build.

use std::fs;
use std::path::Path;
use std::process::Command;

use softwarp_toolchain::find_program;

use crate::support::{Printed, Run, softwarp};

/// Prints `VALUE` from a kernel, and says on standard error whenever it is compiled. With an argument, it faults.
const SOURCE: &str = r#"#include <cstdio>
#include "value.h"
#warning compiling
__global__ void show() { printf("%d\n", VALUE); }
__global__ void fail(int *null) { *null = 1; }
int main(int argc, char **) {
  if (argc > 1) fail<<<1, 1>>>(nullptr);
  show<<<1, 1>>>();
  return cudaDeviceSynchronize();
}
"#;

#[track_caller]
fn check(folder: &Path, arguments: &[&str], value: i32, compiles: bool) {
    let printed = softwarp(["run"]).current_dir(folder).args(arguments).expect(0).prints(&format!("{value}\n"));
    assert_eq!(printed.stderr.contains("compiling"), compiles, "{}", printed.stderr);
}

#[test]
fn a_file_is_built_again_when_it_or_its_headers_or_flags_change() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("a.cu", SOURCE);
    write("value.h", "#define VALUE (1 + MORE)\n");
    let arguments = ["a.cu", "--nvcc-flags", "-DMORE='2 * 5'"];
    check(folder.path(), &arguments, 11, true);
    check(folder.path(), &arguments, 11, false);
    write("value.h", "#define VALUE (2 + MORE)\n");
    check(folder.path(), &arguments, 12, true);
    write("a.cu", &SOURCE.replace("VALUE", "-VALUE"));
    check(folder.path(), &arguments, -12, true);
    check(folder.path(), &["a.cu", "--nvcc-flags", "-DMORE=0"], -2, true);
    check(folder.path(), &arguments, -12, false);
}

#[test]
fn a_new_header_that_hides_an_included_one_counts() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.cu"), SOURCE).unwrap();
    for name in ["near", "far"].iter() {
        fs::create_dir(folder.path().join(name)).unwrap();
    }
    let arguments = ["a.cu", "--nvcc-flags", "-Inear -I far"];
    for (header, value) in [("far/value.h", 1), ("near/value.h", 2), ("value.h", 3)] {
        fs::write(folder.path().join(header), format!("#define VALUE {value}\n")).unwrap();
        check(folder.path(), &arguments, value, true);
    }
    fs::write(folder.path().join("unrelated.h"), "").unwrap();
    check(folder.path(), &arguments, 3, false);
}

#[test]
fn the_headers_of_a_second_source_count() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("a.cu", SOURCE);
    write("b.cpp", "int unused;\n");
    for value in [1, 2] {
        write("value.h", &format!("#define VALUE {value}\n"));
        check(folder.path(), &["a.cu", "--nvcc-flags", "b.cpp"], value, true);
    }
}

/// Runs a shell script in an empty folder, in which `run` is `softwarp run`. C sources keep it quick.
#[track_caller]
fn script(text: &str, status: i32) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    let prelude = r#"set -e; run() { "$0" run "$@"; }
        show() { printf '#include <stdio.h>\n%b\nint main() { printf("%%d", V); }\n' "$1"; }"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude}\n{text}"), env!("CARGO_BIN_EXE_softwarp")]);
    shell.env("SOFTWARP_DEVICE", "cpu").current_dir(&folder).expect(status)
}

#[test]
fn whatever_else_decides_a_compilation_counts() {
    let text = r#"
        show '#define NAME "v.h"\n#if __has_include(NAME)\n#include NAME\n#endif\n#ifndef V\n#define V 1\n#endif' > s.c
        run s.c; echo '#define V 2' > v.h; run s.c; rm v.h; run s.c
        mkdir cc
        for v in 3 4; do
            printf '#!/bin/sh\nexec %s -DV=%s "$@"\n' "$(command -v g++)" $v > cc/g++; chmod +x cc/g++
            (PATH=$PWD/cc:$PATH; run s.c)
        done
        for v in 5 6; do echo -DV=$v > options; run --nvcc-flags --options-file=options s.c; done
        for v in 7 8; do echo -DV=$v > options; run --nvcc-flags '-Xcompiler @options' s.c; done"#;
    script(text, 0).prints("121345678");
}

#[test]
fn whatever_the_linker_reads_counts() {
    let text = r#"
        show 'int f(void);\n#define V f()' > l.c; mkdir near far
        archive() { echo "int f(void) { return $1; }" > f.c; cc -c f.c; ar rcs $2/libf.a f.o; }
        export LIBRARY_PATH=$PWD/far
        for v in 1 2; do archive $v far; run --nvcc-flags '-Lnear -lf' l.c; done
        archive 3 near; run --nvcc-flags '-Lnear -lf' l.c
        for v in 4 5; do archive $v near; run --nvcc-flags '-Lnear -l:libf.a' l.c; done"#;
    script(text, 0).prints("12345");
}

#[test]
fn any_source_may_come_first_and_others_may_follow() {
    let text = r#"
        show 'int f();\n#define V f()' > 'a,b.c'; echo '__global__ void k() {} extern "C" int f() { return 7; }' > B.CU
        run --nvcc-flags B.CU 'a,b.c'"#;
    script(text, 0).prints("7");
}

#[test]
fn what_cannot_be_built_is_told_in_a_line() {
    for (text, phrases) in [
        ("touch a.cu; run --nvcc-flags -c a.cu", ["`-c` is no option", "softwarp nvcc"]),
        ("touch a.cu; run --nvcc-flags '-o app' a.cu", ["`-o` is no option", "softwarp nvcc"]),
        ("show '' | iconv -t UTF-16 > a.cu; run a.cu", ["a.cu is in UTF-16,", "iconv -f UTF-16 "]),
        ("show '' | iconv -t UTF-32BE > a.cu; \"$0\" nvcc a.cu", ["a.cu is in UTF-32BE,", "UTF-8"]),
    ] {
        assert_eq!(script(text, 125).says(&phrases).stderr.lines().count(), 1);
    }
}

#[test]
fn a_header_in_utf_16_is_named() {
    script("echo 'int x;' | iconv -t UTF-16 > w.h; echo '#include <w.h>' > a.cpp; run a.cpp -I.", 125)
        .says(&["w.h is in UTF-16"]);
}

#[test]
fn the_compilers_messages_carry_no_escape_codes() {
    let text = r#"name=$(printf 'x\033[31m.c'); echo '#error wrong' > "$name"; run "$name""#;
    assert!(!script(text, 125).says(&["wrong", "[31m.c"]).stderr.contains('\x1b'));
}

#[test]
fn odd_names_and_encodings_work_like_clean_ones() {
    let root = tempfile::tempdir().unwrap();
    for (folder, file) in [("caf\u{e9}'s folder", "a b.cu"), ("\"quoted\", $HOME", "`false`.cu")] {
        let folder = root.path().join(folder);
        fs::create_dir(&folder).unwrap();
        let source = [b"\xef\xbb\xbf// caf\xe9\r\n", SOURCE.replace('\n', "\r\n").as_bytes()].concat();
        fs::write(folder.join(file), source).unwrap();
        fs::write(folder.join("value.h"), "#define VALUE __LINE__\r\n").unwrap();
        check(&folder, &[file], 5, true);
        check(&folder, &[file], 5, false);
        softwarp(["check", file, "fault"]).current_dir(&folder).expect(1).says(&[&format!("{file}:6"), "*null = 1"]);
        fs::write(folder.join("value.h"), "#define VALUE 7\r\n").unwrap();
        check(&folder, &[file], 7, true);
    }
}

/// Stands in for glibc 2.43, whose `math.h` declares what CUDA 13.0's headers declare, but `noexcept`.
#[test]
fn newer_glibc_headers_are_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("features.h", "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 43\n");
    fs::create_dir(folder.path().join("bits")).unwrap();
    write(
        "bits/mathcalls.h",
        "#include_next <bits/mathcalls.h>\nextern double rsqrt(double) __THROW;\nextern float rsqrtf(float) __THROW;\n",
    );
    write("a.cu", "#include <cmath>\n__global__ void root(float *x) { *x = rsqrtf(*x) + rsqrt(2.0); }\n");
    softwarp(["nvcc", "-isystem", ".", "-c", "a.cu"]).env("SOFTWARP_NVCC", "pinned").current_dir(&folder).expect(0);
}

/// Stands in for gcc 16, whose library turns on extensions that nvcc cannot parse.
#[test]
fn a_newer_gcc_is_kept_to_what_nvcc_knows() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("bits")).unwrap();
    write("bits/c++config.h", "#include_next <bits/c++config.h>\n#define _GLIBCXX_EXPLICIT_THIS_PARAMETER 1\n");
    write("a.cu", "#if _GLIBCXX_EXPLICIT_THIS_PARAMETER || !_GLIBCXX_DO_NOT_USE_BUILTIN_TRAITS\n#error\n#endif\n");
    let real = find_program("g++").unwrap();
    let script = format!("#!/bin/sh\ncase $1 in -dumpversion) echo 16;; *) exec {real:?} \"$@\" -isystem .;; esac\n");
    // It also takes the names of the older compilers, which softwarp would prefer.
    let install = r#"printf %s "$0" > g++ && chmod +x g++ && for n in $(seq 7 15); do ln -s g++ g++-$n; done"#;
    Command::new("sh").args(["-c", install, &script]).current_dir(&folder).expect(0);
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    softwarp(["nvcc", "-E", "a.cu"]).env("PATH", path).current_dir(&folder).expect(0);
}
