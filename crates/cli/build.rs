//! Builds the shared libraries that softwarp loads into other programs, for the executable to carry.
//!
//! Cargo cannot depend on a sibling's shared library, so a second Cargo builds them, in a folder of its own that
//! lasts between builds.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

/// The folder of each crate that becomes a library, and the names of NVIDIA's libraries that it stands in for.
const LIBRARIES: &[(&str, &[&str])] = &[
    (
        "libraries/cuda",
        &[
            "libcuda.so.1",
            "libcudart.so.12",
            "libcudart.so.13",
            "libcublas.so.12",
            "libcublas.so.13",
            "libcublasLt.so.12",
            "libcublasLt.so.13",
            "libcurand.so.10",
        ],
    ),
    ("gpu/interposer", &["libcuda.so.1"]),
    ("libraries/nvrtc", &["libnvrtc.so.12", "libnvrtc.so.13"]),
];

/// The name under which the GPU interposer's front needs the real driver, so that it has the symbols that ours lacks.
const REAL_DRIVER: &str = "libsoftwarp_driver.so";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Clippy makes no executable, so it need not wait for the libraries.
    let linting = env::var_os("CLIPPY_ARGS").is_some();
    let mut constants = format!("pub const REAL_DRIVER: &str = {REAL_DRIVER:?};\n");
    for &(folder, stands_for) in LIBRARIES {
        let name = folder.rsplit('/').next().unwrap_or(folder);
        let [library, front] = if linting {
            ["/dev/null"; 2].map(PathBuf::from)
        } else {
            let library = build(folder, name, &out)?;
            [library.clone(), link_front(&library, stands_for, name == "interposer", &out)?]
        };
        let digest = Sha256::new().chain_update(fs::read(&library)?).chain_update(fs::read(&front)?).finalize();
        writeln!(
            constants,
            "pub static {}: Library = Library {{ file: {:?}, code: include_bytes!({library:?}), \
             front: include_bytes!({front:?}), stands_for: &{stands_for:?}, digest: \"{digest:x}\" }};",
            name.to_uppercase(),
            library.file_name().unwrap_or_default(),
        )?;
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    println!("cargo::rerun-if-changed=../../Cargo.toml");
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    Ok(fs::write(out.join("libraries.rs"), constants)?)
}

/// Builds one crate as a shared library, with this build's profile and target.
fn build(source: &str, name: &str, out: &Path) -> Result<PathBuf> {
    let profile = env::var("PROFILE")?;
    let target = env::var("TARGET")?;
    let manifest = format!("../{source}/Cargo.toml");
    // OUT_DIR is PROFILE/build/PACKAGE-HASH/out, and its hash changes with the command.
    let folder = out.ancestors().nth(3).unwrap_or(out).join("libraries");
    let mut products = folder.clone();
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--quiet", "--lib", "--crate-type=cdylib", "--manifest-path", &manifest, "--target-dir"]);
    cargo.arg(&folder).env("CARGO_BUILD_BUILD_DIR", &folder).args((profile == "release").then_some("--release"));
    cargo.env_remove("CARGO_BUILD_TARGET");
    if target != env::var("HOST")? {
        cargo.args(["--target", &target]);
        products.push(&target);
    }
    run(&mut cargo)?;

    let library = products.join(profile).join(format!("libsoftwarp_{name}.so"));
    let rule = fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    println!("cargo::rerun-if-changed={manifest}");
    Ok(library)
}

/// Links the empty library that programs open under NVIDIA's names. It defines the symbol versions that they ask
/// for, which rustc cannot, and loads the real library from its own folder.
fn link_front(library: &Path, stands_for: &[&str], forwards: bool, out: &Path) -> Result<PathBuf> {
    let file = library.file_name().unwrap_or_default();
    let front = out.join(file).with_extension("front");
    let versions = out.join("versions");
    fs::write(&versions, stands_for.iter().map(|name| format!("{name} {{ }};\n")).collect::<Vec<_>>().concat())?;
    let empty_library = |path: &Path| {
        let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
        linker.current_dir(out).args(["-shared", "-nostdlib", "-x", "c", "/dev/null", "-o"]).arg(path);
        linker
    };
    let mut linker = empty_library(&front);
    // The library has threads and handlers of its own, so `dlclose` must leave it loaded.
    linker.arg("-Wl,--version-script=versions,--no-as-needed,-rpath,$ORIGIN,-z,nodelete");
    linker.arg("-L").arg(library.parent().unwrap_or(out)).arg(format!("-l:{}", file.display()));
    if forwards {
        run(&mut empty_library(&out.join(REAL_DRIVER)))?;
        // With the driver's own name, the front is found before the driver is whenever that name is opened again.
        linker.args(["-L.", &format!("-l:{REAL_DRIVER}"), &format!("-Wl,-soname,{}", stands_for[0])]);
    }
    run(&mut linker)?;
    Ok(front)
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| format!("cannot start {program}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed").into()) }
}
