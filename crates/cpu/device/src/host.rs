//! What the runtime needs of the host: its memory, its threads and the program's standard output.

use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, hint, io, thread};

/// Kernels are compiled on the threads of streams, and compilers recurse deeply.
const THREAD_STACK: usize = 16 << 20;

/// About as long as it takes to sleep and be woken.
const SPIN_TIME: Duration = Duration::from_micros(50);
const SPINS_BETWEEN_YIELDS: u32 = 32;

/// The bytes that devices may take: three quarters of the machine's memory, or of the container's.
pub fn spare_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let machine = pages.unsigned_abs() * page_size();
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let container = limits.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok());
    container.fold(machine, u64::min) / 4 * 3
}

pub fn page_size() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs()
}

/// Whether every page of a range of the program's own memory is mapped.
pub fn is_mapped(address: u64, size: u64) -> bool {
    let start = address / page_size() * page_size();
    let Some(length) = (address - start).checked_add(size) else { return false };
    // SAFETY: an asynchronous `msync` changes nothing, and fails on a range that is not mapped.
    unsafe { libc::msync(start as *mut libc::c_void, length as usize, libc::MS_ASYNC) == 0 }
}

/// Starts a thread that leaves the program's signals to the program's threads.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let start = || {
        softwarp_semantics::trap::block_program_signals();
        body();
    };
    thread::Builder::new().name(name.to_owned()).stack_size(THREAD_STACK).spawn(start).map(drop)
}

/// Waits briefly for `ready` without sleeping, and says whether it came true.
pub fn spin_until(ready: impl Fn() -> bool) -> bool {
    static SEVERAL_CORES: LazyLock<bool> =
        LazyLock::new(|| thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));
    if ready() {
        return true;
    }
    let spins = if *SEVERAL_CORES { SPINS_BETWEEN_YIELDS } else { 0 };
    let start = Instant::now();
    while start.elapsed() < SPIN_TIME {
        for _ in 0..spins {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        thread::yield_now();
        if ready() {
            return true;
        }
    }
    false
}

/// Writes through C's `stdout`, so that the text keeps its place among the program's own.
pub fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library initialises `stdout`, and `text` is readable for its length.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
