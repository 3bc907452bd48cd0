//! Each mistake gets a message with its cause and the way out.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use crate::support::{Run, SUM, behave, fixture, softwarp};

#[test]
fn bad_arguments_are_named() {
    for (arguments, phrase) in [
        ("run missing.cu", "cannot read missing.cu"),
        ("run no-such-command", "neither a file nor a command"),
        ("run src", "is a folder"),
        ("run Cargo.toml", "is not executable"),
        ("run ../../tests/programs/rust-kernel/overrun.ptx", "cuModuleLoad"),
        ("a.cu", "softwarp run a.cu"),
        ("run -O3 a.cu", "after the source file"),
        ("run --sed 1 true", "--seed"),
        ("run --nvcc-flags -O2 true", "for a source file"),
        ("run a.cu --nvcc-flags -DA='", "quote"),
        ("run --memory lots true", "512M or 8G"),
        ("run --devices 0 true", "--devices"),
        ("run --timeout nan true", "seconds"),
        ("run --device gpu --seed 1 true", "--seed is for the CPU device"),
        ("run --device gpu true", "--device cpu"),
    ] {
        softwarp(arguments.split(' ')).env("CUDA_VISIBLE_DEVICES", "").expect(125).prints("").says(&[phrase]);
    }
}

#[test]
fn a_tool_that_was_named_but_is_unusable_is_refused() {
    for variable in ["SOFTWARP_NVCC", "SOFTWARP_LLVM"] {
        softwarp(["run", "true"]).env(variable, "/bin/sh").expect(125).says(&["/bin/sh is not", variable]);
        assert!(softwarp(["doctor"]).env(variable, "/bin/sh").expect(125).stdout.contains("PROBLEM"));
    }
}

#[test]
fn a_file_in_utf_16_is_named_as_that() {
    let folder = tempfile::tempdir().unwrap();
    let bytes: Vec<u8> = "\u{feff}# text".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("wide.py"), bytes).unwrap();
    for words in ["run wide.py", "check --suppressions wide.py true", "compare wide.py wide.py"] {
        softwarp(words.split(' ')).current_dir(&folder).expect(125).says(&["wide.py is in UTF-16"]);
    }
}

#[test]
fn compiler_errors_pass_through() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.cu"), "int main() {\n  return nothing;\n}\n").unwrap();
    softwarp(["run", "a.cu"]).current_dir(&folder).expect(125).prints("").says(&["a.cu(2): error", "nothing"]);
}

/// Builds `behaviours.cu` with NVIDIA's nvcc itself, past our wrapper.
fn build_with_nvidias_nvcc(flags: &str, executable: &Path) {
    let home = softwarp(["setup", "nvcc"]).env("SOFTWARP_NVCC", "pinned").expect(0).stdout;
    let home = Path::new(home.trim_end());
    let mut nvcc = Command::new(home.join("libexec/nvcc"));
    nvcc.arg("-L").arg(home.join("lib/nvidia")).args(flags.split(' ')).arg(fixture("behaviours.cu"));
    nvcc.arg("-o").arg(executable).expect(0);
}

#[test]
fn a_static_runtime_runs_unless_it_is_stripped() {
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("static");
    build_with_nvidias_nvcc("-cudart static", &executable);
    if cfg!(target_arch = "x86_64") {
        softwarp(["check", "env"]).arg(&executable).expect(0).prints(SUM);
        softwarp(["run"]).arg(&executable).expect(0).prints(SUM);
    }
    Command::new("strip").arg(&executable).expect(0);
    softwarp(["run"]).arg(&executable).expect(125).says(&["statically", "-cudart shared"]);
    softwarp(["run", "env"]).arg(&executable).expect(125).says(&["static", "-cudart shared"]);
}

#[test]
fn a_run_path_to_nvidias_libraries_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("with-run-path");
    let home = softwarp(["setup", "nvcc"]).env("SOFTWARP_NVCC", "pinned").expect(0).stdout;
    let run_path = format!("--disable-new-dtags,-rpath={}/lib/nvidia", home.trim_end());
    softwarp(["nvcc", "-Xlinker", &run_path, "-o"]).arg(&executable).arg(fixture("behaviours.cu")).expect(0);
    softwarp(["run", "env"]).arg(&executable).expect(0).prints(SUM);
}

#[test]
fn machine_code_alone_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("machine-code");
    build_with_nvidias_nvcc("-cudart shared -gencode arch=compute_90,code=sm_90", &executable);
    softwarp(["run"]).arg(&executable).expect(125).says(&["no PTX"]);
}

#[test]
fn wild_pointers_are_explained() {
    behave("run").arg("wild").expect(0).prints("cudaErrorIllegalAddress\n").says(&["wild_store", "softwarp check"]);
    for (mistake, phrase) in [("dereference", "only kernels can dereference"), ("free", "release it with cudaFree")] {
        let output = behave("run").arg(mistake).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
        assert!(String::from_utf8_lossy(&output.stderr).contains(phrase), "{output:?}");
    }
}
