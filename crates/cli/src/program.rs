//! Turns the PROGRAM argument into an executable, and reads how that executable uses CUDA.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{Dyn, ElfFile64};
use object::{Object, ObjectSymbol, ReadCache, elf};
use softwarp_cache::Cache;
use softwarp_toolchain::{find_program, is_executable};

use crate::device::Device;
use crate::options::{Compiler, RunOptions};

pub struct Program {
    pub path: PathBuf,
    pub linkage: Linkage,
}

/// All is empty or false for a script.
#[derive(Debug, Default)]
pub struct Linkage {
    libraries: Vec<String>,
    /// Whether it has a `DT_RPATH`, which the loader searches before `LD_LIBRARY_PATH`.
    pub has_rpath: bool,
    /// Whether it has kernels, but registers them with a cudart of its own.
    pub static_cudart: bool,
    /// Whether it imports a function that creates a stream.
    pub makes_streams: bool,
}

impl Program {
    pub fn resolve(cache: &Cache, options: &RunOptions, device: Device) -> Result<Self> {
        let name = Path::new(&options.program);
        let path = if name.extension().is_some_and(|extension| extension == "cu") {
            softwarp_toolchain::build(cache, options.compiler.into(), name, &flags(options)?, device.target()?)?
        } else {
            ensure!(
                options.nvcc_flags.is_empty() && options.compiler == Compiler::Nvcc,
                "--nvcc-flags and --compiler are for a .cu file, which {} is not",
                name.display()
            );
            find(name)?
        };
        let linkage = Linkage::read(&path).unwrap_or_default();
        ensure!(
            !(linkage.static_cudart && device == Device::Cpu),
            "{} has the CUDA runtime linked in statically, which works only with NVIDIA's driver. \
             Rebuild it with `softwarp nvcc`, inside `softwarp run make`, or with `nvcc -cudart shared`",
            name.display()
        );
        Ok(Self { path, linkage })
    }
}

fn flags(options: &RunOptions) -> Result<Vec<OsString>> {
    let words = shlex::split(&options.nvcc_flags.join(" ")).context("--nvcc-flags has a quote that is never closed")?;
    Ok(words.into_iter().map(OsString::from).collect())
}

/// As a shell finds a command, but a file in the current folder needs no `./`.
fn find(name: &Path) -> Result<PathBuf> {
    let on_path = if name.components().count() == 1 { find_program(name) } else { None };
    match on_path {
        Some(path) => Ok(path),
        None if is_executable(name) => Ok(Path::new(".").join(name)),
        None if name.is_file() => bail!("{} is not executable. {}", name.display(), way_to_run(name)),
        None if name.is_dir() => bail!("{} is a folder. Name a .cu file, an executable or a command", name.display()),
        None => bail!("{} is neither a file nor a command on PATH", name.display()),
    }
}

fn way_to_run(file: &Path) -> String {
    let name = file.display();
    match file.extension().and_then(OsStr::to_str) {
        Some("c" | "cc" | "cpp" | "cxx" | "o") => {
            format!("Only .cu files are built here. Build it with `softwarp nvcc {name} -o app`, and run that")
        }
        Some("cuh" | "h" | "hpp") => "Name the .cu file that includes it".to_owned(),
        Some("ptx" | "cubin" | "fatbin") => {
            "It holds kernels and no `main`. Run a program that loads it, with `cuModuleLoad` for one".to_owned()
        }
        Some("py") => format!("Name its interpreter, as in `softwarp run python -- {name}`"),
        _ => "Name a .cu file, an executable or a command, or give the file `chmod +x`".to_owned(),
    }
}

impl Linkage {
    /// Whether it links a library whose name begins so.
    pub fn needs(&self, prefix: &str) -> bool {
        self.libraries.iter().any(|library| library.starts_with(prefix))
    }

    /// Whether it is itself a CUDA program, rather than a tool that may build or start one.
    pub fn uses_cuda(&self) -> bool {
        self.static_cudart || ["libcuda.", "libcudart.", "libcublas", "libnvrtc."].iter().any(|name| self.needs(name))
    }

    fn read(path: &Path) -> Option<Self> {
        let data = ReadCache::new(File::open(path).ok()?);
        let file = ElfFile64::<object::Endianness, _>::parse(&data).ok()?;
        let endian = file.endian();
        let sections = file.elf_section_table();
        let mut linkage = Self::default();
        if let Some((entries, strings)) = sections.dynamic(endian, &data).ok()? {
            let strings = sections.strings(endian, &data, strings).ok()?;
            let tagged = |tag| entries.iter().filter(move |entry| entry.tag32(endian) == Some(tag));
            let names = tagged(elf::DT_NEEDED).filter_map(|entry| strings.get(entry.val32(endian)?).ok());
            linkage.libraries = names.map(|name| String::from_utf8_lossy(name).into_owned()).collect();
            linkage.has_rpath = tagged(elf::DT_RPATH).next().is_some();
        }
        let imports =
            || file.dynamic_symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
        linkage.makes_streams =
            imports().any(|name| name.starts_with("cudaStreamCreate") || name.starts_with("cuStreamCreate"));
        linkage.static_cudart = file.section_by_name(".nvFatBinSegment").is_some()
            && !linkage.needs("libcudart.")
            && !imports().any(|name| name == "__cudaRegisterFatBinary");
        Some(linkage)
    }
}
