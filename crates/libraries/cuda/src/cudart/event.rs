//! Events.

use std::sync::Arc;

use softwarp_device::{Error, Event, Result, Stream, Work};

use crate::abi::Out;
use crate::handle::Handle;
use crate::thread;

const RECORD_EXTERNAL: u32 = 1;

fn get(event: Handle<Event>) -> Result<Arc<Event>> {
    thread::platform().and_then(|_| event.get())
}

runtime_api!(
    fn cudaEventCreate(event: Out<Handle<Event>>) -> Result<()> {
        cudaEventCreateWithFlags(event, 0)
    }

    fn cudaEventCreateWithFlags(event: Out<Handle<Event>>, flags: u32) -> Result<()> {
        event.set_with(|| Ok(Handle::own(Event::new(&thread::context()?, flags)?)))
    }

    fn cudaEventDestroy(event: Handle<Event>) -> Result<()> {
        thread::platform()?;
        event.take()?.check()
    }

    #[also(cudaEventRecord_ptsz)]
    fn cudaEventRecord(event: Handle<Event>, stream: Handle<Stream>) -> Result<()> {
        cudaEventRecordWithFlags(event, stream, 0)
    }

    #[also(cudaEventRecordWithFlags_ptsz)]
    fn cudaEventRecordWithFlags(event: Handle<Event>, stream: Handle<Stream>, flags: u32) -> Result<()> {
        let stream = thread::work_stream(stream)?;
        let event = event.get()?;
        match flags {
            0 => event.record(&stream),
            RECORD_EXTERNAL if stream.is_captured()? => stream.submit(Work::Record(event)),
            RECORD_EXTERNAL => Err(Error::IllegalState),
            _ => Err(Error::InvalidValue),
        }
    }

    #[capture(unsafe_call if !get(event)?.is_captured())]
    fn cudaEventQuery(event: Handle<Event>) -> Result<()> {
        get(event)?.query()
    }

    #[capture(unsafe_call if !get(event)?.is_captured())]
    fn cudaEventSynchronize(event: Handle<Event>) -> Result<()> {
        get(event)?.synchronize()
    }

    /// The time that really passed on this machine.
    #[also(cudaEventElapsedTime_v2)]
    fn cudaEventElapsedTime(milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) -> Result<()> {
        milliseconds.set_with(|| get(end)?.milliseconds_since(&*get(start)?))
    }
);
