//! The timeline in the Trace Event format, which Perfetto and `chrome://tracing` open.

use std::io::{self, Write};

use serde_json::json;

use super::{accuracy_note, timing_word};
use crate::Report;

pub fn trace(report: &Report, mut out: impl Write) -> io::Result<()> {
    let timeline = &report.timeline;
    let timing = timing_word(&report.timing);
    let about = json!({"timing": accuracy_note(report), "omitted_spans": timeline.omitted_spans});
    let title = format!("{} ({timing} times)", report.program);
    let process = json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": title}});
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{process}")?;

    // Perfetto takes the thread whose number is the process's for its main thread, so tracks count from 2.
    let thread = |track: usize| track + 2;
    for (track, name) in timeline.tracks.iter().enumerate() {
        for (name, args) in
            [("thread_name", json!({"name": name})), ("thread_sort_index", json!({"sort_index": track}))]
        {
            write!(out, ",\n{}", json!({"ph": "M", "name": name, "pid": 1, "tid": thread(track), "args": args}))?;
        }
    }
    // Whole nanoseconds, so that a span never seems to overlap the next through rounding.
    let nanoseconds = |ms: f64| (ms * 1e6).round();
    for span in &timeline.spans {
        let start = nanoseconds(span.start_ms);
        let end = nanoseconds(span.start_ms + span.ms);
        let mut event = json!({
            "ph": "X", "name": span.name, "cat": span.kind, "pid": 1, "tid": thread(span.track),
            "ts": start / 1000.0, "dur": (end - start) / 1000.0, "args": {"time": timing},
        });
        if let Some(bytes) = span.bytes {
            event["args"]["bytes"] = bytes.into();
        }
        write!(out, ",\n{event}")?;
    }
    out.write_all(b"\n]}\n")
}
