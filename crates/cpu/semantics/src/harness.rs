//! Launches without a runtime, for the tests and benchmarks of the engines. It takes addresses from the whole
//! address space, so it cannot share a process with a runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use softwarp_ir::Kernel;

use crate::{AddressSpace, Launch, Services};

/// A launch whose parameters are 64-bit words.
pub fn launch(kernel: impl Into<Arc<Kernel>>, grid: [u32; 3], block: [u32; 3], params: &[u64]) -> Launch {
    let params = params.iter().flat_map(|word| word.to_le_bytes()).collect();
    Launch { params, ..Launch::new(kernel.into(), grid, block, memory(), Arc::new(Console::default())) }
}

fn memory() -> &'static AddressSpace {
    AddressSpace::global().expect("room for device memory")
}

/// Zeroed device memory, with unmapped pages on both sides.
pub struct DeviceBuffer {
    address: u64,
    len: usize,
    mapped: u64,
}

impl DeviceBuffer {
    pub fn new(len: usize) -> Self {
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        let page = memory().page_size();
        let mapped = (len as u64).max(1).next_multiple_of(page);
        let address = memory().usable().start + TAKEN.fetch_add(mapped + page, Ordering::Relaxed);
        memory().map_device(address, mapped).expect("room for the buffer");
        Self { address, len, mapped }
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let buffer = Self::new(bytes.len());
        // SAFETY: the buffer has just been mapped with this length.
        unsafe { buffer.start().copy_from(bytes.as_ptr(), bytes.len()) };
        buffer
    }

    pub fn from_words(words: &[u32]) -> Self {
        Self::from_bytes(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> Vec<u8> {
        // SAFETY: the buffer stays mapped until it is dropped.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }.to_vec()
    }

    pub fn words(&self) -> Vec<u32> {
        self.bytes().as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
    }

    fn start(&self) -> *mut u8 {
        memory().translate(self.address, self.mapped).expect("the buffer is mapped")
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        memory().unmap(self.address, self.mapped).expect("the buffer was mapped");
    }
}

/// Services that keep what is printed.
#[derive(Default)]
pub struct Console {
    text: Mutex<Vec<u8>>,
    heap: Mutex<Vec<DeviceBuffer>>,
}

impl Console {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.text.lock()).into_owned()
    }
}

impl Services for Console {
    fn print(&self, text: &[u8]) {
        self.text.lock().extend(text);
    }

    fn assertion_failed(&self, line: &str) {
        self.print(line.as_bytes());
    }

    fn malloc(&self, size: u64) -> Option<u64> {
        let buffer = DeviceBuffer::new(u32::try_from(size).ok()? as usize);
        let address = buffer.address();
        self.heap.lock().push(buffer);
        Some(address)
    }

    fn free(&self, address: u64) -> bool {
        self.heap.lock().extract_if(.., |buffer| buffer.address() == address).count() > 0
    }
}
