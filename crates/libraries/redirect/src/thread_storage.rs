//! Lets a program start whose libraries need much static thread-local storage, as rustc and the sanitizers do.
//!
//! With an auditor present, glibc sizes that storage before it has loaded the program's libraries, so theirs must fit
//! in a small surplus. A larger surplus for every process would be taken out of every thread's stack. So only a process
//! that needs one is started again with it, before any of its code has run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs};

use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{Endianness, elf};

const TUNABLES: &str = "GLIBC_TUNABLES";
const SURPLUS: &str = "glibc.rtld.optional_static_tls=";

/// Bytes that fit in the surplus that glibc leaves by default.
const DEFAULT_ROOM: u64 = 1024;

/// What the libraries so far need.
static NEEDED: AtomicU64 = AtomicU64::new(0);

/// Notes a library that is loaded as the program starts. If there is no room for it, this does not return.
pub fn make_room_for(library: &[u8]) {
    let Some(bytes) = static_bytes(library) else { return };
    let needed = NEEDED.fetch_add(bytes, Ordering::Relaxed) + bytes;
    let tunables = env::var(TUNABLES).unwrap_or_default();
    let surplus = tunables.rsplit(':').find_map(|setting| setting.strip_prefix(SURPLUS)?.parse().ok());
    if needed > surplus.unwrap_or(0).max(DEFAULT_ROOM) {
        let mut settings: Vec<_> = tunables.split_terminator(':').filter(|other| !other.starts_with(SURPLUS)).collect();
        let larger = format!("{SURPLUS}{}", needed + DEFAULT_ROOM);
        settings.push(&larger);
        // If that fails, the loader goes on and says what it lacks.
        restart(&settings.join(":"));
    }
}

fn static_bytes(library: &[u8]) -> Option<u64> {
    let file = ElfFile64::<Endianness>::parse(library).ok()?;
    let endian = file.endian();
    let headers = file.elf_program_headers();
    let storage = headers.iter().find(|header| header.p_type(endian) == elf::PT_TLS)?;
    let dynamic = headers.iter().find_map(|header| header.dynamic(endian, library).ok()?)?;
    let flags = dynamic.iter().find(|entry| entry.tag32(endian) == Some(elf::DT_FLAGS))?.val32(endian)?;
    (flags & elf::DF_STATIC_TLS != 0).then(|| storage.p_memsz(endian) + storage.p_align(endian))
}

fn restart(tunables: &str) -> Option<()> {
    let line = fs::read("/proc/self/cmdline").ok()?;
    let mut words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let mut command = Command::new(env::current_exe().ok()?);
    let _ = command.arg0(words.next()?).args(words).env(TUNABLES, tunables).exec();
    None
}
