//! Finds softwarp's library for a name of NVIDIA's.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;

/// Lists the folders of softwarp's libraries, as PATH does. The command line sets it.
const FOLDERS_VARIABLE: &str = "SOFTWARP_LIBRARIES";

/// The path of the library that stands in for `name`, which is a path or a file's name.
pub fn replacement(name: &[u8]) -> Option<&'static CStr> {
    // The loader keeps no copy of an answer, and never frees one.
    static ANSWERS: Mutex<BTreeMap<String, &CStr>> = Mutex::new(BTreeMap::new());

    let soname = soname(str::from_utf8(name.rsplit(|&byte| byte == b'/').next()?).ok()?)?;
    let folders = env::var_os(FOLDERS_VARIABLE).filter(|folders| !folders.is_empty())?;
    let path = env::split_paths(&folders).map(|folder| folder.join(soname)).find(|path| path.exists())?;
    let path = CString::new(path.into_os_string().into_vec()).ok()?;
    Some(ANSWERS.lock().ok()?.entry(soname.to_owned()).or_insert_with(|| Box::leak(path.into_boxed_c_str())))
}

/// The name of one of NVIDIA's libraries up to its major version, as `libcudart.so.13` for `libcudart.so.13.0.96`.
fn soname(file: &str) -> Option<&str> {
    let end = file.match_indices('.').nth(2).map_or(file.len(), |(index, _)| index);
    (file.starts_with("libcu") || file.starts_with("libnv")).then(|| &file[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_after_its_major_version() {
        assert_eq!(soname("libcudart.so.13.0.96"), Some("libcudart.so.13"));
        assert_eq!(soname("libcuda.so"), Some("libcuda.so"));
        assert_eq!(soname("libc.so.6"), None);
    }
}
