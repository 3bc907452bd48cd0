//! `softwarp run FILE.cu`: when it builds again, and what it can build.

use std::fs;
use std::path::Path;
use std::process::Command;

use softwarp_toolchain::find_program;

use crate::support::{Run, softwarp};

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
