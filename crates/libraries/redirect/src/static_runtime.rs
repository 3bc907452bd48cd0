//! Sends the calls of a statically linked CUDA runtime to softwarp's, as Valgrind does with a static `malloc`.
//!
//! NVIDIA's runtime reaches the driver through private tables, which softwarp does not have. But unless the file was
//! stripped, its symbol table says where each public function starts. Before any of the object's code runs, the start
//! of each function that softwarp has too is overwritten, in memory, with a jump. No file is changed.
//!
//! A stripped runtime is left alone, as is a function that softwarp lacks. The driver refuses them when they call it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::{search, stub};

/// The static runtime's internal functions have names that begin so.
const MARK: &[u8] = b"libcudart_static_";
/// Only CUDA 12's runtime has this function.
const OF_CUDA_12: &str = "cudaGetDeviceProperties_v2";

/// # Safety
/// The file with these `contents` is mapped at `base`, and none of its code has run.
pub unsafe fn redirect(contents: &[u8], base: usize) -> Option<()> {
    let file = ElfFile64::<Endianness>::parse(contents).ok()?;
    let names = file.section_by_name(".strtab")?.data().ok()?;
    // SAFETY: both pointers are to slices of the given lengths.
    if unsafe { libc::memmem(names.as_ptr().cast(), names.len(), MARK.as_ptr().cast(), MARK.len()) }.is_null() {
        return None;
    }

    let functions = || file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    let is_cuda_12 = functions().any(|function| function.name() == Ok(OF_CUDA_12));
    let library = search::replacement(if is_cuda_12 { b"libcudart.so.12" } else { b"libcudart.so.13" })?;
    let front = fs::read(OsStr::from_bytes(library.to_bytes())).ok()?;
    let front = ElfFile64::<Endianness>::parse(&*front).ok()?;
    let ours: BTreeSet<_> = front.dynamic_symbols().filter_map(|symbol| symbol.name().ok()).collect();

    let starts: BTreeSet<_> = functions().map(|function| function.address()).collect();
    let mut jumps = Vec::new();
    for function in functions() {
        let Some(name) = function.name().ok().filter(|name| ours.contains(name)) else { continue };
        // The padding after a short function is room too. Half a runtime would be worse than none.
        let start = function.address();
        let room = starts.range(start + 1..).next().map_or(function.size(), |next| next - start);
        if room < stub::SIZE as u64 {
            return None;
        }
        jumps.push((base + start as usize, stub::jump_to(library, name)?));
    }

    let first = jumps.iter().map(|(address, _)| *address).min()?;
    let end = jumps.iter().map(|(address, _)| address + stub::SIZE).max()?;
    // SAFETY: the addresses are those of functions of the object, which nothing is running yet.
    unsafe {
        let start = first - first % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        if libc::mprotect(start as *mut _, end - start, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            return None;
        }
        for (address, code) in jumps {
            (address as *mut [u8; stub::SIZE]).write(code);
        }
        libc::mprotect(start as *mut _, end - start, libc::PROT_READ | libc::PROT_EXEC);
    }
    Some(())
}
