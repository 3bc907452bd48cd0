//! Everything that a stream can run. Capture, graphs and tools treat all of it alike.

use std::cell::Cell;
use std::sync::Arc;

use softwarp_protocol::events::{Arithmetic, LibraryInfo, Region, WorkInfo, WorkKind};

use crate::condition::Conditional;
use crate::graph::topology::Graph;
use crate::{Allocation, CallSequence, Context, Error, Event, Fill, KernelLaunch, Memory, Result, Transfer, report};

#[derive(Clone)]
pub enum Work {
    Empty,
    Launch(KernelLaunch),
    Copy(Box<Transfer>),
    Fill(Fill),
    Host(Arc<dyn HostFunction>),
    Library(Arc<LibraryCall>),
    Record(Arc<Event>),
    Wait(Arc<Event>),
    Allocate(Arc<Allocation>),
    /// Holds the memory until the stream gets here.
    Free(Arc<Allocation>),
    /// A child of another graph. It is replaced by its nodes before it reaches a stream.
    Graph(Arc<Graph<Work>>),
    Conditional(Arc<Conditional<Work>>),
}

/// Code of the program's that runs in stream order.
pub trait HostFunction: std::any::Any + Send + Sync {
    fn call(&self);

    /// Called in place of [`call`](Self::call) once the context has a sticky error.
    fn skipped(&self, _error: Error) {}
}

/// A call to a library, such as cuBLAS, which runs on the stream's thread.
pub struct LibraryCall {
    pub name: &'static str,
    /// Floating-point or integer operations.
    pub flops: u64,
    pub arithmetic: Arithmetic,
    /// How many more times than once its data goes through memory.
    pub extra_passes: u32,
    pub reads: Vec<Region>,
    pub writes: Vec<Region>,
    /// It follows the earlier calls in each of these.
    pub sequences: Vec<Arc<CallSequence>>,
    /// Runs once for each launch of a graph that captured it. Its error becomes the context's sticky error.
    pub run: Box<LibraryBody>,
}

pub type LibraryBody = dyn Fn(&Memory) -> Result<()> + Send + Sync;

thread_local! {
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a [`HostFunction`], which may not use the API.
pub fn in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

fn as_host_function(call: impl FnOnce()) {
    IN_HOST_FUNCTION.set(true);
    call();
    IN_HOST_FUNCTION.set(false);
}

impl Work {
    /// Whether it takes no time, so that an idle stream need not be woken for it.
    pub(crate) fn is_instant(&self) -> bool {
        match self {
            Self::Wait(event) => event.shared.is_none(),
            _ => matches!(self, Self::Empty | Self::Record(_) | Self::Allocate(_) | Self::Free(_)),
        }
    }

    pub(crate) fn describe(&self) -> WorkKind<'_> {
        match self {
            Self::Launch(launch) => WorkKind::Launch(launch.describe()),
            Self::Copy(copy) => WorkKind::Copy(*copy.info()),
            Self::Fill(fill) => WorkKind::Fill(*fill.region()),
            Self::Host(_) => WorkKind::HostFunction,
            Self::Library(call) => {
                let LibraryCall { name, flops, arithmetic, extra_passes, ref reads, ref writes, .. } = **call;
                WorkKind::Library(LibraryInfo { name, flops, arithmetic, extra_passes, reads, writes })
            }
            Self::Allocate(allocation) => WorkKind::Allocate(allocation),
            Self::Free(allocation) => WorkKind::Free(allocation),
            Self::Empty | Self::Record(_) | Self::Wait(_) | Self::Graph(_) | Self::Conditional(_) => WorkKind::Marker,
        }
    }

    pub(crate) fn run(&self, context: &Arc<Context>, info: &WorkInfo<'_>) -> Result<()> {
        let memory = context.platform().memory();
        let explain = |what: &str, error: &Error| {
            report::note(format_args!("{what} failed: {error}. `softwarp check` can say more"));
        };
        match self {
            Self::Launch(launch) => launch.run(context, info, None),
            Self::Copy(copy) => copy.run(memory).inspect_err(|error| explain("a copy", error)),
            Self::Fill(fill) => fill.run(memory).inspect_err(|error| explain("a fill", error)),
            Self::Library(call) => (call.run)(memory).inspect_err(|error| explain(call.name, error)),
            Self::Host(function) => {
                context.services.flush_output();
                as_host_function(|| function.call());
                Ok(())
            }
            Self::Empty
            | Self::Record(_)
            | Self::Wait(_)
            | Self::Allocate(_)
            | Self::Free(_)
            | Self::Graph(_)
            | Self::Conditional(_) => Ok(()),
        }
    }

    /// Stands in for [`run`](Self::run) after a fault. Nothing of the program's runs once the process is ending.
    pub(crate) fn skip(&self, error: Error) {
        if let Self::Host(function) = self
            && error != Error::Deinitialized
        {
            as_host_function(|| function.skipped(error));
        }
    }
}

impl From<Transfer> for Work {
    fn from(transfer: Transfer) -> Self {
        Self::Copy(Box::new(transfer))
    }
}
