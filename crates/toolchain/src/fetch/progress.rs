//! What the user is told of a download: that it starts, how far it is, and why it failed.

use std::io::{self, IsTerminal};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use softwarp_cache::Cache;

use crate::Error;

/// Says what is about to be fetched, and returns its progress bar, which only a terminal shows.
pub(super) fn announce(cache: &Cache, what: &str, bytes: u64) -> ProgressBar {
    eprintln!("softwarp: fetching {what}: {} MB, once, into {}", bytes.div_ceil(1_000_000), cache.root().display());
    let style = ProgressStyle::with_template("  {bar:32} {decimal_bytes} of {decimal_total_bytes}  {msg}");
    match style {
        Ok(style) if io::stderr().is_terminal() => {
            ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear)
        }
        _ => ProgressBar::hidden(),
    }
}

/// Tells a full disk from a failed download, since the ways out differ.
pub(super) fn failure(cache: &Cache, what: &str, reason: io::Error, advice: String) -> Error {
    match reason.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => cache.unusable(reason).into(),
        _ => Error::Fetch { what: what.to_owned(), reason: reason.to_string(), advice },
    }
}

pub(super) fn wrong_checksum() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its contents do not match the pinned checksum")
}
