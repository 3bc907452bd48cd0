//! Downloads, with the user's pip settings, a progress bar and pinned checksums.

pub(crate) mod conda;
mod index;
mod network;
mod pip;
mod progress;
mod wheel;

use std::io;
use std::path::Path;

use softwarp_cache::Cache;

use crate::Result;
use network::Network;
use pip::PipSettings;
use progress::{announce, failure};
pub(crate) use wheel::Wheel;

const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// Unpacks the pinned parts of `wheels` into `folder`.
pub(crate) fn wheels(cache: &Cache, what: &str, wheels: &[Wheel], folder: &Path) -> Result<()> {
    let bytes = wheels.iter().map(|wheel| wheel.kilobytes * 1000).sum();
    let progress = announce(cache, &format!("{what} under NVIDIA's licence ({LICENCE})"), bytes);
    let pip = PipSettings::load();
    let fetch_all = || {
        let network = Network::new(&pip)?;
        wheels.iter().try_for_each(|wheel| {
            progress.set_message(wheel.project);
            index::open(&pip, &network, wheel)
                .and_then(|stream| wheel.unpack(progress.wrap_read(stream), folder))
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", wheel.project)))
        })
    };
    fetch_all().map_err(|reason| {
        let names: Vec<_> = wheels.iter().map(|wheel| format!("{}=={}", wheel.project, wheel.version)).collect();
        let advice = format!(
            "Without a network, install a CUDA toolkit, or run this on another machine:\n    \
             pip download --no-deps --dest wheels {}\nthen bring the folder here and run:\n    \
             PIP_FIND_LINKS=wheels softwarp setup",
            names.join(" ")
        );
        failure(cache, what, reason, advice)
    })
}
