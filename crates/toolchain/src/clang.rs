//! Builds with clang, so that none of NVIDIA's programs runs.
//!
//! The device code is compiled to PTX, and the host code then registers that text in place of a fat binary.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use softwarp_cache::Cache;

use crate::build::Job;
use crate::flags::Flags;
use crate::host::{find_program, major_version};
use crate::{Error, Result, toolkit_for_clang};

/// The first version that knows the headers of CUDA 13.
pub(crate) const OLDEST: u32 = 22;
/// The newest version whose name is tried on PATH.
const NEWEST: u32 = 30;

/// clang 22 accepts the attribute and leaves it out of the PTX, so the kernel would run without its cluster.
const PRELUDE: &str = r#"#undef __cluster_dims__
#define __cluster_dims__(...) __attribute__((unavailable("clang ignores `__cluster_dims__`: give the size to \
`cudaLaunchKernelEx` instead, or use `--compiler nvcc`")))
"#;

/// The clang++ in `SOFTWARP_CLANG`, or the newest on PATH.
pub fn find() -> Result<PathBuf> {
    let numbered = || (OLDEST..=NEWEST).rev().find_map(|major| find_program(format!("clang++-{major}")));
    let plain = || find_program("clang++").filter(|clang| major_version(clang).is_some_and(|major| major >= OLDEST));
    env::var_os("SOFTWARP_CLANG").map(PathBuf::from).or_else(numbered).or_else(plain).ok_or(Error::NoClang)
}

pub(crate) fn compile(cache: &Cache, job: &Job) -> Result<()> {
    let clang = find()?;
    let home = toolkit_for_clang(cache)?;
    let flags = Flags::parse(job.flags);
    let mut cuda_path = OsString::from("--cuda-path=");
    cuda_path.push(&home);
    let command = |side: &str| {
        let mut command = Command::new(&clang);
        command.args([side, "-std=c++17", "-Wno-unknown-cuda-version", "-Wno-unused-command-line-argument"]);
        command.arg(format!("--offload-arch=sm_{}", flags.architecture(job.target))).arg(&cuda_path);
        command.arg("-isystem").arg(home.join("include/cccl")).arg("-D_CG_CLUSTER_INTRINSICS_AVAILABLE");
        command
    };
    let translated = translate(&flags.rest);

    let ptx = job.scratch.join("device.ptx");
    let prelude = job.scratch.join("prelude.h");
    fs::write(&prelude, PRELUDE).map_err(|error| cache.unusable(error))?;
    let mut device = command("--cuda-device-only");
    device.arg("-include").arg(&prelude);
    device.arg(job.source).args(&translated).args(["-O3", "-gline-tables-only", "-S", "-o"]).arg(&ptx);
    job.run(&mut device)?;
    File::options().append(true).open(&ptx).and_then(|mut file| file.write_all(&[0])).map_err(|e| cache.unusable(e))?;

    let mut host = command("--cuda-host-only");
    host.args(["-g", "--no-offload-new-driver", "-Xclang", "-fcuda-include-gpubinary", "-Xclang"]).arg(&ptx);
    host.arg(job.source).args(&translated).arg("-L").arg(home.join("lib")).args(["-lcudart", "-pthread"]);
    job.run(host.arg("-o").arg(job.executable).args(["-MD", "-MF"]).arg(job.rules))
}

/// clang's spelling of nvcc's options. Those that the two share pass through.
fn translate(flags: &[OsString]) -> Vec<OsString> {
    let mut translated = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let text = flag.to_string_lossy();
        let (name, attached) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
        let mut value = || attached.or_else(|| flags.next()?.to_str()).unwrap_or_default();
        match name.trim_start_matches('-') {
            _ if !name.starts_with('-') => translated.push(flag.clone()),
            "Xcompiler" | "compiler-options" => translated.extend(value().split([',', ' ']).map(OsString::from)),
            "Xptxas" | "ptxas-options" | "maxrregcount" | "rdc" | "relocatable-device-code" => _ = value(),
            "extended-lambda" | "expt-extended-lambda" | "expt-relaxed-constexpr" | "G" | "device-debug" => {}
            "use_fast_math" => {
                translated
                    .extend(["-fgpu-approx-transcendentals", "-fgpu-flush-denormals-to-zero"].map(OsString::from));
            }
            "fmad" => translated.extend((value() == "false").then(|| "-ffp-contract=off".into())),
            "default-stream" => translated.push(format!("-fgpu-default-stream={}", value()).into()),
            _ => translated.push(flag.clone()),
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvcc_options_get_their_clang_spelling() {
        let given = "-DN=3 -Xcompiler -Wall,-fopenmp -rdc=true -Xptxas -v --extended-lambda --fmad=false -lcublas";
        let given: Vec<_> = given.split(' ').map(OsString::from).collect();
        assert_eq!(translate(&given), ["-DN=3", "-Wall", "-fopenmp", "-ffp-contract=off", "-lcublas"]);
    }
}
