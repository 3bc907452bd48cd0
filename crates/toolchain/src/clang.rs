//! Builds with clang, so that none of NVIDIA's programs runs.
//!
//! The device code is compiled to PTX, and the host code then registers that text in place of a fat binary.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::flags::{Flags, split_option};
use crate::host::{find_program, major_version};
use crate::job::Job;
use crate::packages::RELEASE;
use crate::toolkit::toolkit_for_clang;
use crate::{Error, Result, raising, source};

/// The first version that knows the headers of CUDA 13.
const OLDEST: u32 = 22;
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
    env::var_os("SOFTWARP_CLANG")
        .map(PathBuf::from)
        .or_else(numbered)
        .or_else(plain)
        .ok_or(Error::NoClang { oldest: OLDEST })
}

/// Compiles each source to an object, and links them. Gives the Makefile rules that name what the sources include.
pub(crate) fn compile(job: &Job) -> Result<Vec<u8>> {
    let unusable = |reason| job.cache.unusable(reason);
    let clang = find()?;
    let home = toolkit_for_clang(job.cache)?;
    let flags = Flags::parse(job.flags, job.target, RELEASE);
    raising::announce(job.cache, &flags.architectures.raised, RELEASE);
    let is_source = |flag: &OsString| flags.sources().any(|source| source == flag);
    let mut options = translate(&flags.rest);
    options.retain(|option| !is_source(option));

    let prelude = job.scratch.join("prelude.h");
    fs::write(&prelude, PRELUDE).map_err(unusable)?;
    let mut cuda_path = OsString::from("--cuda-path=");
    cuda_path.push(&home);
    let mut rules = Vec::new();
    let mut linker = Command::new(&clang);
    for (index, source) in [job.source].into_iter().chain(flags.sources()).enumerate() {
        source::check_encoding(source)?;
        let [ptx, object, rule] = ["ptx", "o", "d"].map(|extension| job.scratch.join(format!("{index}.{extension}")));
        let language = match source.extension().and_then(OsStr::to_str) {
            _ if source::is_cuda(source) => "cuda",
            Some("c") => "c",
            _ => "c++",
        };
        let mut run = |arguments: &[&OsStr], output: &Path| {
            let mut command = Command::new(&clang);
            command.args(["-Wno-unknown-cuda-version", "-Wno-unused-command-line-argument", "-std=c++17"]);
            command.arg(format!("--offload-arch=sm_{}", flags.architectures.chosen(job.target))).arg(&cuda_path);
            command.arg("-isystem").arg(home.join("include/cccl")).arg("-D_CG_CLUSTER_INTRINSICS_AVAILABLE");
            command.arg("-isystem").arg(home.join("include")).args(&options).args(arguments);
            command.args((language == "c").then_some("-std=gnu17")).args(["-x", language]).arg(source);
            job.run(command.arg("-o").arg(output).args(["-MD", "-MF"]).arg(&rule))?;
            rules.extend(fs::read(&rule).map_err(unusable)?);
            Ok::<_, Error>(())
        };
        let mut host = Vec::from(["-c", "-g"].map(OsStr::new));
        if language == "cuda" {
            let device = ["--cuda-device-only", "-O3", "-gline-tables-only", "-S", "-include"].map(OsStr::new);
            run(&[&device[..], &[prelude.as_os_str()]].concat(), &ptx)?;
            File::options().append(true).open(&ptx).and_then(|mut file| file.write_all(&[0])).map_err(unusable)?;
            let embed =
                ["--cuda-host-only", "--no-offload-new-driver", "-Xclang", "-fcuda-include-gpubinary", "-Xclang"];
            host.extend(embed.map(OsStr::new).into_iter().chain([ptx.as_os_str()]));
        }
        run(&host, &object)?;
        linker.arg(object);
    }
    linker.arg("-Wno-unused-command-line-argument").args(&options).arg("-L").arg(home.join("lib"));
    job.run(linker.args(["-lcudart", "-pthread", "-o"]).arg(job.executable()))?;
    Ok(rules)
}

/// clang's spelling of nvcc's options. Those that the two share pass through.
fn translate(flags: &[OsString]) -> Vec<OsString> {
    let mut translated = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let text = flag.to_string_lossy();
        let (name, attached) = split_option(&text);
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
