//! What the libraries have in common: their statuses, their descriptors and their work in a stream.

use std::env;
use std::fmt::Debug;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use softwarp_device::{
    Arithmetic, CallSequence, Error, LibraryBody, LibraryCall, Memory, Region, Stream, Work, card, fresh_id,
};

use crate::abi::Out;
use crate::export::Outcome;
use crate::handle::{Handle, Object};

/// The compute capability whose tensor cores first have TF32.
const FIRST_WITH_TF32: u32 = 80;

/// Whether `NVIDIA_TF32_OVERRIDE` turns TF32 on or off, if it is set.
pub static TF32_OVERRIDE: LazyLock<Option<bool>> =
    LazyLock::new(|| Some(env::var("NVIDIA_TF32_OVERRIDE").ok()?.parse::<u32>().ok()? != 0));

/// Whether the card has TF32, and the user has not turned it off.
pub fn tf32_is_allowed() -> bool {
    card().capability() >= FIRST_WITH_TF32 && *TF32_OVERRIDE != Some(false)
}

/// A library's statuses other than success, which is 0 in all of them.
pub trait LibraryStatus: Copy {
    const AFTER_PANIC: Self;

    fn code(self) -> u32;

    /// As the library's header spells it.
    fn name(self) -> String;
}

impl<S: LibraryStatus> Outcome for Result<(), S> {
    type C = u32;

    fn after_panic() -> Self {
        Err(S::AFTER_PANIC)
    }

    fn status(&self) -> u32 {
        self.map_or_else(S::code, |()| 0)
    }

    fn status_name(&self) -> String {
        self.err().map(S::name).unwrap_or_default()
    }

    fn into_c(self) -> u32 {
        self.status()
    }
}

/// An object that is a plain value, which the program sets and reads through a handle. Calls take a copy, so the
/// program may change or destroy it while their work is queued.
pub struct Settable<T> {
    id: u64,
    value: Mutex<T>,
}

pub type Described<T> = Handle<Settable<T>>;

impl<T> Settable<T> {
    pub fn id(&self) -> u64 {
        self.id
    }
}

impl<T: Clone> Described<T>
where
    Settable<T>: Object,
{
    pub fn create(place: Out<Self>, value: T) -> Result<(), Error> {
        place.set_with(|| Ok(Self::own(Arc::new(Settable { id: fresh_id(), value: Mutex::new(value) }))))
    }

    pub fn value(self) -> Result<T, Error> {
        Ok(self.get()?.value.lock().clone())
    }

    pub fn replace(self, value: T) -> Result<(), Error> {
        self.change(|old| *old = value)
    }

    /// Null is passed over, as `free` does.
    pub fn destroy(self) -> Result<(), Error> {
        if self.bits() == 0 { Ok(()) } else { self.take().map(drop) }
    }

    pub fn change<R>(self, change: impl FnOnce(&mut T) -> R) -> Result<R, Error> {
        Ok(change(&mut self.get()?.value.lock()))
    }
}

/// What tools are told of a call, gathered before its work is submitted.
#[derive(Default)]
pub struct CallOutline {
    pub name: &'static str,
    pub flops: u64,
    pub arithmetic: Arithmetic,
    pub extra_passes: u32,
    pub reads: Vec<Region>,
    pub writes: Vec<Region>,
    pub sequences: Vec<Arc<CallSequence>>,
}

impl CallOutline {
    pub fn named(name: &'static str) -> Self {
        Self { name, ..Self::default() }
    }

    /// Has the stream call `run` in its turn, or each launch of the graph that it is capturing.
    pub fn submit(
        self,
        stream: &Arc<Stream>,
        run: impl Fn(&Memory) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        stream.submit(Work::Library(self.with(Box::new(run))))
    }

    pub fn with(self, run: Box<LibraryBody>) -> Arc<LibraryCall> {
        let Self { name, flops, arithmetic, extra_passes, mut reads, mut writes, sequences } = self;
        reads.retain(|region| !region.is_empty());
        writes.retain(|region| !region.is_empty());
        Arc::new(LibraryCall { name, flops, arithmetic, extra_passes, reads, writes, sequences, run })
    }
}

/// The choice that a C enumeration's number stands for.
pub fn choose<T: Copy>(number: u32, choices: &[T]) -> Result<T, Error> {
    choices.get(number as usize).copied().ok_or(Error::InvalidValue)
}

/// A variant's name as a C constant: `CUFFT_INVALID_PLAN` for `InvalidPlan`.
pub fn screaming(prefix: &str, variant: impl Debug) -> String {
    let mut name = prefix.to_owned();
    for letter in format!("{variant:?}").chars() {
        name.extend(letter.is_uppercase().then_some('_'));
        name.push(letter.to_ascii_uppercase());
    }
    name
}
