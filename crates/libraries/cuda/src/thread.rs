//! What each host thread has to itself: its stack of contexts, its per-thread streams and its last error.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use softwarp_device::{Context, Device, Error, LaunchConfig, Platform, Result, Stream, ensure, in_host_function};

use crate::handle::Handle;
use crate::process;

pub const DEFAULT_STREAM: Handle<Stream> = Handle::from_bits(0);
const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

/// The kind of API that a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    /// Starts the device and its primary context when they are needed, and keeps a last error for each thread.
    Runtime,
    /// Does neither.
    Driver,
    /// Does the first, and has statuses of its own.
    Library,
}

/// The entry point through which the program came in.
#[derive(Clone, Copy)]
pub struct ApiCall {
    pub face: Face,
    /// Whether stream 0 is the per-thread stream.
    pub per_thread: bool,
}

impl ApiCall {
    pub const fn new(face: Face, symbol: &str) -> Self {
        let per_thread =
            matches!(symbol.as_bytes(), [.., b'_', b'p', b't', b'd', b's'] | [.., b'_', b'p', b't', b's', b'z']);
        Self { face, per_thread }
    }
}

#[derive(Default)]
pub struct ThreadState {
    /// The current context is the last.
    pub contexts: Vec<Arc<Context>>,
    /// Of `<<<...>>>` launches whose arguments are being evaluated.
    pub configurations: Vec<(LaunchConfig, Handle<Stream>)>,
    /// The life of a primary context that the runtime API has been counted as a user of.
    counted_generation: u64,
    /// One for each context that has needed one.
    streams: Vec<Arc<Stream>>,
}

thread_local! {
    static CALL: Cell<ApiCall> = const { Cell::new(ApiCall { face: Face::Runtime, per_thread: false }) };
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
    /// It has no destructor of its own, because the program's destructors may call us after that would have run.
    static STATE: ManuallyDrop<RefCell<ThreadState>> = const {
        let state = ThreadState { contexts: Vec::new(), configurations: Vec::new(), counted_generation: 0, streams: Vec::new() };
        ManuallyDrop::new(RefCell::new(state))
    };
    static CLEANER: Cleaner = const { Cleaner };
}

/// Empties a thread's state when it ends. The main thread keeps its own, for the program's static destructors; its
/// cleaner is the first thing that `exit` runs.
struct Cleaner;

impl Drop for Cleaner {
    fn drop(&mut self) {
        let Ok(platform) = Platform::get() else { return };
        // SAFETY: neither call has a precondition.
        if unsafe { libc::gettid() == libc::getpid() } {
            platform.begin_to_end();
        } else {
            for stream in STATE.with(|state| state.take()).streams.iter() {
                stream.destroy();
            }
        }
    }
}

/// `change` must not come back into this module.
pub fn with_state<T>(change: impl FnOnce(&mut ThreadState) -> T) -> T {
    watch_for_end();
    STATE.with(|state| change(&mut state.borrow_mut()))
}

/// Runs on the thread that loads the library, which is nearly always the one that will call `exit`.
#[used]
#[unsafe(link_section = ".init_array")]
static INITIALISER: extern "C" fn() = initialise;

extern "C" fn initialise() {
    watch_for_end();
}

fn watch_for_end() {
    // This fails only while the thread is ending, and then a few bytes are lost.
    let _ = CLEANER.try_with(|_| {});
}

/// Notes the call that is being served, and returns the one before.
pub fn enter(call: ApiCall) -> ApiCall {
    CALL.replace(call)
}

pub fn call() -> ApiCall {
    CALL.get()
}

pub fn last_error() -> u32 {
    LAST_ERROR.get()
}

pub fn set_last_error(status: u32) {
    LAST_ERROR.set(status);
}

/// The platform, which every API but the driver's starts when it is needed.
pub fn platform() -> Result<&'static Platform> {
    if call().face == Face::Driver { Platform::get() } else { process::start() }
}

pub fn device(ordinal: i32) -> Result<&'static Device> {
    platform()?.device(ordinal)
}

/// The device of the current context; the first if there is none.
pub fn current_device() -> Result<&'static Device> {
    let first = device(0)?;
    Ok(with_state(|state| state.contexts.last().map_or(first, |context| context.device())))
}

/// Replaces the current context.
pub fn set_context(context: Arc<Context>) {
    with_state(|state| {
        state.contexts.pop();
        state.contexts.push(context);
    });
}

/// The current context, if it can be used. Every API but the driver's falls back on a primary context.
pub fn context() -> Result<Arc<Context>> {
    let platform = platform()?;
    ensure(!in_host_function(), Error::NotPermitted)?;
    let context = with_state(|state| {
        if call().face != Face::Driver {
            state.adopt_primary(platform)?;
        }
        state.contexts.last().cloned().ok_or(Error::InvalidContext)
    })?;
    context.check()?;
    Ok(context)
}

/// The stream that a handle names, the three special ones included.
pub fn stream(handle: Handle<Stream>) -> Result<Arc<Stream>> {
    match handle.bits() {
        0 if call().per_thread => per_thread_stream(),
        0 | LEGACY_STREAM => Ok(context()?.legacy_stream()),
        PER_THREAD_STREAM => per_thread_stream(),
        _ => {
            platform()?;
            ensure(!in_host_function(), Error::NotPermitted)?;
            handle.get()
        }
    }
}

/// The same for a call that adds work. That the stream can take none is reported before any fault in the arguments.
pub fn work_stream(handle: Handle<Stream>) -> Result<Arc<Stream>> {
    let stream = stream(handle)?;
    stream.check()?;
    stream.is_captured()?;
    Ok(stream)
}

fn per_thread_stream() -> Result<Arc<Stream>> {
    let context = context()?;
    let known = with_state(|state| {
        state.streams.retain(|stream| !stream.is_destroyed());
        state.streams.iter().find(|stream| Arc::ptr_eq(stream.context(), &context)).cloned()
    });
    Ok(known.unwrap_or_else(|| {
        let stream = Stream::new(&context, true, 0);
        with_state(|state| state.streams.push(stream.clone()));
        stream
    }))
}

impl ThreadState {
    /// Makes sure that there is a current context, and that the runtime API counts as a user if it is a primary one.
    fn adopt_primary(&mut self, platform: &'static Platform) -> Result<()> {
        let device = match self.contexts.last() {
            Some(context) if !context.is_primary() => return Ok(()),
            Some(context) if context.is_active() && context.generation() == self.counted_generation => return Ok(()),
            Some(context) => context.device(),
            None => platform.device(0)?,
        };
        let primary = device.use_primary()?;
        self.counted_generation = primary.generation();
        if self.contexts.is_empty() {
            self.contexts.push(primary.clone());
        }
        Ok(())
    }
}
