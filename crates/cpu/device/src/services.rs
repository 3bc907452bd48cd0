//! What kernels ask of their context: somewhere for `printf` and `assert` to write, the heap of `malloc`, and
//! texture objects.

use std::io::Write;
use std::mem;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use softwarp_semantics::Services;
use softwarp_semantics::texture::Texture;

use crate::memory::Ranges;
use crate::texture::Objects;
use crate::{Context, Limit, host};

const MALLOC_ALIGNMENT: u64 = 16;

/// How many failed assertions of one context are printed.
pub const MAX_ASSERTIONS: u32 = 64;

pub struct DeviceServices {
    context: Weak<Context>,
    /// Held back until the host synchronises, as on a GPU, so that it has a fixed place in the program's output.
    output: Mutex<Vec<u8>>,
    has_output: AtomicBool,
    assertions: AtomicU32,
    heap: Mutex<Option<DeviceHeap>>,
    pub(crate) textures: RwLock<Objects>,
}

#[derive(Default)]
struct DeviceHeap {
    free: Ranges,
    sizes: FxHashMap<u64, u64>,
}

impl DeviceServices {
    pub fn new(context: Weak<Context>) -> Self {
        let has_output = AtomicBool::new(false);
        let assertions = AtomicU32::new(0);
        Self {
            context,
            output: Mutex::default(),
            has_output,
            assertions,
            heap: Mutex::default(),
            textures: RwLock::default(),
        }
    }

    pub fn has_output(&self) -> bool {
        self.has_output.load(Ordering::Acquire)
    }

    pub fn flush_output(&self) {
        if self.has_output() {
            let mut output = self.output.lock();
            host::print(&mem::take(&mut *output));
            self.has_output.store(false, Ordering::Release);
        }
    }

    pub fn reset(&self) {
        *self.heap.lock() = None;
        *self.textures.write() = Objects::default();
        self.assertions.store(0, Ordering::Relaxed);
    }

    /// A heap for which there is no memory is empty.
    fn new_heap(&self) -> DeviceHeap {
        let mut heap = DeviceHeap::default();
        if let Some(context) = self.context.upgrade()
            && let Ok(allocation) = context.allocate_internal(context.limits().fix_heap_size())
        {
            heap.free.give(allocation.range());
        }
        heap
    }
}

impl Services for DeviceServices {
    fn print(&self, text: &[u8]) {
        let mut output = self.output.lock();
        output.extend_from_slice(text);
        self.has_output.store(true, Ordering::Release);
        let capacity = self.context.upgrade().map_or(0, |context| context.limits().value(Limit::PrintfFifoSize));
        let is_full = output.len() as u64 > capacity;
        drop(output);
        if is_full {
            self.flush_output();
        }
    }

    fn assertion_failed(&self, line: &str) {
        if self.assertions.fetch_add(1, Ordering::Relaxed) < MAX_ASSERTIONS {
            // Nothing can be done about a closed standard error.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }

    fn texture(&self, handle: u64) -> Option<Texture> {
        self.textures.read().get(handle).cloned()
    }

    fn malloc(&self, size: u64) -> Option<u64> {
        let size = size.max(1).checked_next_multiple_of(MALLOC_ALIGNMENT)?;
        let mut heap = self.heap.lock();
        let heap = heap.get_or_insert_with(|| self.new_heap());
        let address = heap.free.take(size, MALLOC_ALIGNMENT)?;
        heap.sizes.insert(address, size);
        Some(address)
    }

    fn free(&self, address: u64) -> bool {
        let Some(heap) = &mut *self.heap.lock() else { return false };
        heap.sizes.remove(&address).map(|size| heap.free.give(address..address + size)).is_some()
    }
}
