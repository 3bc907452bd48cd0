//! Events: places in streams that the host and other streams can wait for and time.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use crate::capture::Capturing;
use crate::stream::{Point, Points};
use crate::{Context, Error, Result, Stream, Work, ensure, fresh_id};

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;

pub struct Event {
    id: u64,
    context: Arc<Context>,
    generation: u64,
    timed: bool,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
enum State {
    #[default]
    NeverRecorded,
    Recorded(Point, Option<Arc<OnceLock<Instant>>>),
    Captured(Capturing),
}

impl Event {
    /// `flags` are numbered as in both APIs.
    pub fn new(context: &Arc<Context>, flags: u32) -> Result<Arc<Self>> {
        let timed = flags & DISABLE_TIMING == 0;
        let known = flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS) == 0;
        ensure(known && !(timed && flags & INTERPROCESS != 0), Error::InvalidValue)?;
        let generation = context.generation();
        Ok(Arc::new(Self { id: fresh_id(), context: context.clone(), generation, timed, state: Mutex::default() }))
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Fails if its context is gone, or with the sticky error.
    pub fn check(&self) -> Result<()> {
        ensure(self.generation == self.context.generation(), Error::ContextIsDestroyed)?;
        self.context.check()
    }

    /// Records the event. In a capture it marks dependencies; submit [`Work::Record`] to get a node instead.
    pub fn record(self: &Arc<Self>, stream: &Arc<Stream>) -> Result<()> {
        self.check()?;
        ensure(Arc::ptr_eq(&self.context, stream.context()), Error::InvalidHandle)?;
        match stream.capture_position()? {
            Some(position) => *self.state.lock() = State::Captured(position),
            None => stream.submit(Work::Record(self.clone()))?,
        }
        Ok(())
    }

    /// Makes the later work of `stream` wait for what the event stands for now.
    pub fn make_wait(self: &Arc<Self>, stream: &Arc<Stream>) -> Result<()> {
        self.check()?;
        stream.check()?;
        let state = self.state.lock().clone();
        match (state, stream.capture_position()?) {
            (State::Captured(position), _) => stream.join_capture(position),
            (State::NeverRecorded, _) => Ok(()),
            (State::Recorded(..), Some(position)) => Err(position.invalidate(Error::StreamCaptureIsolation)),
            (State::Recorded(..), None) => stream.submit(Work::Wait(self.clone())),
        }
    }

    /// Fails with [`Error::NotReady`] until the event has happened.
    pub fn query(&self) -> Result<()> {
        self.context.query(&self.points()?)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.context.wait_for(&self.points()?)
    }

    /// Real milliseconds from `start` to this event.
    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        let start = start.time();
        let end = self.time();
        ensure(![start, end].contains(&Err(Error::InvalidHandle)), Error::InvalidHandle)?;
        let start = start?;
        let end = end?;
        let seconds = end.duration_since(start).as_secs_f64() - start.duration_since(end).as_secs_f64();
        Ok((seconds * 1e3) as f32)
    }

    fn time(&self) -> Result<Instant> {
        self.points()?;
        let State::Recorded(point, Some(time)) = self.state.lock().clone() else { return Err(Error::InvalidHandle) };
        self.context.query(&[point].into())?;
        time.get().copied().ok_or(Error::NotReady)
    }

    fn points(&self) -> Result<Points> {
        self.check()?;
        match &*self.state.lock() {
            State::NeverRecorded => Ok(Points::new()),
            State::Recorded(point, _) => Ok([point.clone()].into()),
            State::Captured(position) if position.has_ended() => Err(Error::InvalidValue),
            State::Captured(position) => Err(position.invalidate(Error::CapturedEvent)),
        }
    }

    /// Makes the event stand for `point`, and returns where the stream should leave the time.
    pub(crate) fn bind(&self, point: Point) -> Option<Arc<OnceLock<Instant>>> {
        let time = self.timed.then(Arc::default);
        *self.state.lock() = State::Recorded(point, time.clone());
        time
    }

    pub(crate) fn point(&self) -> Option<Point> {
        match &*self.state.lock() {
            State::Recorded(point, _) => Some(point.clone()),
            State::NeverRecorded | State::Captured(_) => None,
        }
    }
}
