//! What the whole process shares: settings, devices, the address space and the tool.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use softwarp_cache::Cache;
use softwarp_os::process;
use softwarp_protocol::settings::{MAX_DEVICES, Settings};

use crate::capture::Captures;
use crate::engine::{self, Engines};
use crate::memory::Memory;
use crate::{Context, Device, Error, Result, Tool, deadline, ensure, host, report};

/// How long work that the program never waited for may go on after its end, so that a tool sees it.
const TOOL_GRACE: Duration = Duration::from_secs(10);

static PLATFORM: OnceLock<Result<Platform>> = OnceLock::new();
static ENDED: AtomicBool = AtomicBool::new(false);

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        Settings::from_env().unwrap_or_else(|error| {
            report::note(format_args!(
                "ignoring {}, which is malformed: {error}",
                softwarp_protocol::settings::VARIABLE
            ));
            Settings::default()
        })
    });
    &SETTINGS
}

/// A number that no other object of this process has, or had.
pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct Platform {
    pub(crate) memory: Memory,
    pub(crate) engines: Engines,
    pub(crate) captures: Captures,
    pub(crate) cache: Option<Cache>,
    devices: Vec<Device>,
    contexts: Mutex<Vec<Weak<Context>>>,
    tool: Option<Arc<dyn Tool>>,
}

impl Platform {
    /// The platform, which the first call starts, with the tool that `tool` makes.
    pub fn start(tool: impl FnOnce() -> Option<Arc<dyn Tool>>) -> Result<&'static Self> {
        if !process::is_forked_child() {
            PLATFORM.get_or_init(|| Self::new(tool()));
        }
        Self::get()
    }

    /// The platform, if it has started and can be used. As with a GPU, the child of a `fork` cannot use its parent's.
    pub fn get() -> Result<&'static Self> {
        ensure(!process::is_forked_child(), Error::NotInitialized)?;
        ensure(!ENDED.load(Ordering::Relaxed), Error::Deinitialized)?;
        PLATFORM.get().ok_or(Error::NotInitialized)?.as_ref().map_err(|&error| error)
    }

    fn new(tool: Option<Arc<dyn Tool>>) -> Result<Self> {
        process::watch_for_fork();

        let settings = settings();
        let count = settings.devices.unwrap_or(1);
        if !(1..=MAX_DEVICES).contains(&count) {
            report::failure(format_args!("cannot imitate {count} devices: the limit is {MAX_DEVICES}"));
            return Err(Error::NoDevice);
        }
        let memory = Memory::new(count, settings.memory, host::spare_memory(), tool.clone())?;
        // The command line has opened the same cache, and has said so if it is unusable.
        let cache = settings.cache.as_ref().and_then(|root| Cache::open(root).ok());
        deadline::watch();
        Ok(Self {
            memory,
            engines: Engines::new(settings, cache.clone()),
            captures: Captures::default(),
            cache,
            devices: (0..count).map(Device::new).collect(),
            contexts: Mutex::default(),
            tool,
        })
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or(Error::InvalidDevice)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn tool(&self) -> Option<&dyn Tool> {
        self.tool.as_deref()
    }

    pub(crate) fn add_context(&self, context: &Arc<Context>) {
        let mut contexts = self.contexts.lock();
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(context));
    }

    /// The contexts that are in use.
    pub fn contexts(&self) -> Vec<Arc<Context>> {
        let contexts: Vec<_> = self.contexts.lock().iter().filter_map(Weak::upgrade).collect();
        contexts.into_iter().filter(|context| context.is_active()).collect()
    }

    /// The process has begun to end. CUDA still works, for the program's destructors, but nothing is compiled.
    pub fn begin_to_end(&self) {
        engine::stop_compiling();
    }

    /// Stops all work, because the process is ending. Later calls fail with [`Error::Deinitialized`].
    pub fn end(&self) {
        ENDED.store(true, Ordering::Relaxed);
        let grace = if self.tool.is_some() { TOOL_GRACE } else { Duration::ZERO };
        for context in self.contexts() {
            context.abandon(grace);
        }
        if let Some(tool) = self.tool() {
            tool.exit();
        }
    }
}
