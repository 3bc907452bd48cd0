//! NVIDIA's libraries of kernels, where they rely on more than the memory model promises.

/// How the mangled names of CUB's and Thrust's kernels start.
const SCAN_LIBRARIES: [&str; 2] = ["_ZN3cub", "_ZN6thrust"];

/// Whether this is a kernel of CUB or Thrust whose blocks poll each other's totals. When such a kernel works in place,
/// only data dependencies keep a block from overwriting what an earlier one has yet to read.
pub fn is_single_pass_scan(symbol: &str, polls: bool) -> bool {
    polls && SCAN_LIBRARIES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// What a summary says was not checked, once such a kernel has run.
pub const SCAN_GAP: &str = "races in global memory inside the scans, selections and sorts of CUB and Thrust";
