//! Rewrites NVRTC's options so that it makes PTX with line information.

use std::ffi::{CStr, CString};

/// With one of these the PTX has its lines already.
const WITH_LINES: [&CStr; 4] = [c"-lineinfo", c"--generate-line-info", c"-G", c"--device-debug"];

pub fn rewrite(options: &[&CStr]) -> Vec<CString> {
    let lines = (!options.iter().any(|option| WITH_LINES.contains(option))).then_some(WITH_LINES[0]);
    options
        .iter()
        .copied()
        .chain(lines)
        .map(|option| virtual_architecture(option).unwrap_or_else(|| option.into()))
        .collect()
}

/// Machine code would only cost time, since the cubin that we hand out is the PTX.
fn virtual_architecture(option: &CStr) -> Option<CString> {
    let (name, number) = option.to_str().ok()?.split_once("sm_")?;
    let names_architecture = ["", "-arch", "--gpu-architecture"].contains(&name.trim_end_matches(['=', ' ']));
    names_architecture.then(|| CString::new(format!("{name}compute_{number}")).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machine_code_becomes_ptx_with_lines() {
        let expected = [c"--gpu-architecture=compute_90a", c"-Dasm_x", c"-lineinfo"];
        assert_eq!(rewrite(&[c"--gpu-architecture=sm_90a", c"-Dasm_x"]), expected.map(CString::from));
        assert_eq!(rewrite(&[c"-arch", c"sm_80", c"-G"]), [c"-arch", c"compute_80", c"-G"].map(CString::from));
    }
}
