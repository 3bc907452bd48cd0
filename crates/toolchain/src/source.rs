//! Source files that nvcc cannot take as they are: for their encoding, or for their name.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use softwarp_cache::{Cache, Key};

use crate::encoding::wide_encoding;
use crate::{Error, Result};

const LINKS: &str = "links";
/// nvcc pastes names into shell commands and into its own lists, where these characters would take effect.
const SPECIAL: &[u8] = b"\"`$\\,;\n";

/// Refuses a file in UTF-16 or UTF-32, in which a compiler or parser would find an error at every character.
pub fn check_encoding(source: &Path) -> Result<()> {
    wide_encoding(source).map_or(Ok(()), |encoding| Err(Error::Encoding { path: source.to_owned(), encoding }))
}

pub(crate) fn is_cuda(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
}

pub(crate) fn needs_plain_name(source: &Path) -> bool {
    let special = |path: &Path| path.as_os_str().as_bytes().iter().any(|byte| SPECIAL.contains(byte));
    source.as_os_str().as_bytes().starts_with(b"-")
        || source.extension().is_some_and(|extension| extension == "CU")
        || special(source)
        || source.canonicalize().is_ok_and(|path| special(&path))
}

/// Copies a source to `stem` with its extension, and gives the arguments that compile the copy in its place. Its lines
/// keep their true file, and its headers are found through a link to its folder, which lasts so that reports can quote
/// them.
pub(crate) fn plain_copy(cache: &Cache, source: &Path, stem: &Path) -> Result<[OsString; 3]> {
    let unusable = |reason| cache.unusable(reason);
    let text = fs::read(source).map_err(|reason| Error::Read { path: source.to_owned(), reason })?;
    let source = std::path::absolute(source).map_err(unusable)?;
    let folder = source.parent().unwrap_or(&source);
    let fill = |entry: &Path| symlink(folder, entry.join("folder")).map_err(unusable);
    let link = cache.folder_or_fill(LINKS, &Key::new().with(folder), fill)?.join("folder");

    // ptxas cannot read a name with a double quote in it, however that is escaped.
    let has_quote = folder.as_os_str().as_bytes().contains(&b'"');
    let shown = if has_quote { link.join(source.file_name().unwrap_or_default()) } else { source.clone() };
    let escape = |&byte| format!("\\{:03o}", if byte == b'"' { b'\'' } else { byte });
    let line = format!("#line 1 \"{}\"\n", String::from_iter(shown.as_os_str().as_bytes().iter().map(escape)));
    let copy: PathBuf = stem.with_extension(source.extension().unwrap_or_default().to_ascii_lowercase());
    let body = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    fs::write(&copy, [line.as_bytes(), body].concat()).map_err(unusable)?;
    Ok([copy.into(), "-I".into(), link.into()])
}
