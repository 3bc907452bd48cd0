//! The architectures that NVIDIA's compilers have dropped, which builds are raised from: nvcc's and NVRTC's alike.

use std::fs::File;
use std::io::ErrorKind;

use crate::settings::Settings;

/// The compute capabilities, as in 60 for 6.0, that there have been before Turing's.
const BEFORE_TURING: [u32; 18] = [10, 11, 12, 13, 20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72];

/// The oldest compute capability that a major release of CUDA compiles for.
pub fn oldest(release: u32) -> u32 {
    if release >= 13 { 75 } else { 50 }
}

/// What stands in for `capability`, if that major release of CUDA has dropped it.
pub fn successor(capability: u32, release: u32) -> Option<u32> {
    match capability {
        // CUDA 13 gave this one a new number.
        101 if release >= 13 => Some(110),
        _ => Some(oldest(release)).filter(|&oldest| capability < oldest && BEFORE_TURING.contains(&capability)),
    }
}

/// The line that tells the user. `dropped` is a list of names.
pub fn note(dropped: &str, successor: u32, release: u32) -> String {
    format!("softwarp: CUDA {release} has dropped {dropped}, so sm_{successor} is built instead")
}

/// Whether no process of this run has asked before, and so given the note. `None` outside a run.
pub fn is_first_of_run() -> Option<bool> {
    let results = Settings::from_env().ok()?.results?;
    let refusal = File::create_new(results.join("noted-architecture")).err();
    Some(refusal.is_none_or(|error| error.kind() != ErrorKind::AlreadyExists))
}
