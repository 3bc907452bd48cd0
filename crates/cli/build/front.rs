//! The libraries that programs open under NVIDIA's names.
//!
//! A front has NVIDIA's file name and symbol version, which rustc cannot give a library, and loads the real library
//! from its own folder. It must look different to its two readers:
//!
//! - A linker wants every function defined, with its version: when it links against the front, and when it checks a
//!   shared library that needs it. So the front's symbol table lists them all.
//! - The loader must pass over those empty definitions, and find the real library's. It looks a name up only if the
//!   Bloom filter of the GNU hash table admits it, which no linker reads. So the filter is cleared.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use object::{Object, ObjectSection, ObjectSymbol};

/// The name under which the GPU interposer's front needs the real driver, so that it has the symbols that ours lacks.
pub const REAL_DRIVER: &str = "libsoftwarp_driver.so";

/// One of NVIDIA's libraries.
pub struct Name {
    pub soname: &'static str,
    /// What its functions' names begin with, before a capital letter.
    pub prefixes: &'static [&'static str],
    /// Whether its symbols have a version, which is then its soname.
    pub versioned: bool,
}

/// Links the front of `library` in the folder `out`. If it `forwards`, it loads [`REAL_DRIVER`] too.
pub fn link(library: &Path, name: &Name, forwards: bool, out: &Path) -> io::Result<PathBuf> {
    let file = library.file_name().unwrap_or_default().display();
    let front = out.join(format!("{file}-{}", name.soname));
    fs::write(out.join("front.c"), definitions(library, name)?)?;
    fs::write(out.join("versions"), format!("{} {{ global: *; }};", if name.versioned { name.soname } else { "" }))?;

    let mut linker = compiler(out, "front.c", &front);
    linker.arg(format!("-Wl,-soname,{},--version-script=versions,--hash-style=gnu", name.soname));
    // The library has threads and handlers of its own, so `dlclose` must leave it loaded.
    linker.arg("-Wl,--no-as-needed,-rpath,$ORIGIN,-z,nodelete");
    linker.arg("-L").arg(library.parent().unwrap_or(out)).arg(format!("-l:{file}"));
    if forwards {
        run(&mut compiler(out, "/dev/null", &out.join(REAL_DRIVER)))?;
        linker.args(["-L.", &format!("-l:{REAL_DRIVER}")]);
    }
    run(&mut linker)?;
    clear_bloom_filter(&front)?;
    Ok(front)
}

pub fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| io::Error::other(format!("cannot start {program}: {error}")))?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("{program} failed"))) }
}

fn compiler(folder: &Path, source: &str, library: &Path) -> Command {
    let mut compiler = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
    compiler.current_dir(folder).args(["-shared", "-nostdlib", "-s", "-x", "c", source, "-o"]).arg(library);
    compiler
}

/// C source that defines each function of `library` that belongs under `name`.
fn definitions(library: &Path, name: &Name) -> io::Result<String> {
    let bytes = fs::read(library)?;
    let file = object::File::parse(&*bytes).map_err(io::Error::other)?;
    let belongs = |symbol: &&str| {
        let mut rests = name.prefixes.iter().filter_map(|prefix| symbol.strip_prefix(prefix));
        rests.any(|rest| rest.starts_with(char::is_uppercase))
    };
    let exports = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
    let mut source = "static void empty(void) { __builtin_trap(); }\n".to_owned();
    for symbol in exports.filter_map(|symbol| symbol.name().ok()).filter(belongs) {
        let _ = writeln!(source, "void {symbol}(void) __attribute__((alias(\"empty\")));");
    }
    Ok(source)
}

fn clear_bloom_filter(front: &Path) -> io::Result<()> {
    let mut bytes = fs::read(front)?;
    let file = object::File::parse(&*bytes).map_err(io::Error::other)?;
    let table = file.section_by_name(".gnu.hash").and_then(|section| section.file_range());
    let start = table.ok_or_else(|| io::Error::other("the linker made no GNU hash table"))?.0 as usize;
    // Four 32-bit numbers come first. The third counts the filter's 64-bit words.
    let words = u32::from_le_bytes(bytes[start + 8..start + 12].try_into().map_err(io::Error::other)?);
    bytes[start + 16..][..words as usize * 8].fill(0);
    fs::write(front, bytes)
}
