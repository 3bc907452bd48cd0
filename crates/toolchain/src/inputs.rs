//! The files that a build read, and whether another build would read the same.
//!
//! An *input* is a file that a compiler or the linker listed, that a flag names, or that is one of the tools. A build
//! is stale if an input has changed, and also if a search would now end differently:
//!
//! - A *namesake* is a file in a searched folder under some ending of an input's path. A new one may hide that input.
//! - A *probe* is a name that was looked for and may not have been found: what `__has_include` or `.incbin` names,
//!   and the static or shared twin of a library.
//!
//! This misses a header's name that macros paste together for `__has_include`, and the files that a script in the
//! place of a compiler reads by itself.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use softwarp_cache::{Cache, Key};

use crate::host::is_executable;

/// What the paths of installed files begin with. There are hundreds, so each is told by its size and time alone.
const SYSTEM: [&str; 5] = ["/usr/include", "/usr/lib", "/usr/bin", "/lib", "/usr/local/cuda"];
/// So is a file that is larger than this.
const LARGEST_READ: u64 = 1 << 20;

/// The options that take a path with no space before it.
const PATH_OPTIONS: [&str; 9] = ["-I", "-L", "-B", "-T", "-isystem", "-iquote", "-idirafter", "-include", "@"];
const SEARCH_VARIABLES: [&str; 4] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"];
const ALWAYS_SEARCHED: [&str; 4] = ["", "/usr/include", "/usr/local/include", "/usr/local/lib"];

#[derive(Default)]
pub(crate) struct Inputs {
    files: BTreeSet<PathBuf>,
    probes: BTreeSet<PathBuf>,
}

impl Inputs {
    /// What the compiler's Makefile `rules` and the linker's list `linked` name, what `flags` name, and `more`.
    pub fn of_build(
        cache: &Cache,
        rules: &[u8],
        linked: &[u8],
        flags: &[OsString],
        more: impl IntoIterator<Item = PathBuf>,
    ) -> Self {
        let root = cache.root().canonicalize().unwrap_or_else(|_| cache.root().to_owned());
        // Links in the cache lead to the user's files.
        let lasting = |input: PathBuf| {
            let target = input.starts_with(cache.root()).then(|| input.canonicalize().ok()).flatten();
            target.filter(|target| !target.starts_with(&root)).unwrap_or(input)
        };
        let compiled: BTreeSet<_> = prerequisites(rules).into_iter().chain(more).map(lasting).collect();
        let linked = linked_files(linked);
        let probes = probed_names(cache, &compiled, flags).into_iter().chain(library_twins(&linked)).collect();
        let named = named_paths(flags).into_iter().filter(|path| path.is_file());
        Self { files: compiled.into_iter().chain(linked).chain(named).collect(), probes }
    }

    pub fn from_bytes(list: &[u8]) -> Self {
        let mut names = list.split(|&byte| byte == 0).map(|name| PathBuf::from(OsStr::from_bytes(name)));
        let files = names.by_ref().take_while(|name| !name.as_os_str().is_empty()).collect();
        Self { files, probes: names.collect() }
    }

    /// The files, an empty name and the probes, with a zero byte between names.
    pub fn to_bytes(&self) -> Vec<u8> {
        let gap = PathBuf::new();
        let names = self.files.iter().chain([&gap]).chain(&self.probes);
        Vec::from_iter(names.map(|name| name.as_os_str().as_bytes())).join(&0)
    }

    pub fn edited_since(&self, cache: &Cache, start: SystemTime) -> bool {
        let mut times = self.changeable(cache).filter_map(|input| input.metadata().ok()?.modified().ok());
        times.any(|time| (start..=SystemTime::now()).contains(&time))
    }

    /// The request, the state of each input and of what each probe finds, and the namesakes.
    pub fn fingerprint(&self, cache: &Cache, request: &Key, flags: &[OsString]) -> Key {
        let folders = self.searched_folders(cache, flags);
        let probed = folders.iter().flat_map(|folder| self.probes.iter().map(|probe| folder.join(probe)));
        let found: BTreeSet<_> = probed.filter(|path| !self.files.contains(path) && path.is_file()).collect();
        let key = self.changeable(cache).chain(&found).fold(request.clone(), |key, file| with_state(key, file));
        key.with(self.namesakes(&folders))
    }

    /// All but the cache's own files, whose paths change with their contents.
    fn changeable(&self, cache: &Cache) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|input| !input.starts_with(cache.root()))
    }

    /// The folders in which the tools look: those that they are told, and those of the user's files that they read.
    fn searched_folders(&self, cache: &Cache, flags: &[OsString]) -> BTreeSet<PathBuf> {
        let beside = self.changeable(cache).filter(|input| !is_installed(input)).filter_map(|file| file.parent());
        let usual = beside.chain(ALWAYS_SEARCHED.map(Path::new)).map(Path::to_owned);
        let named = named_paths(flags).into_iter().filter(|path| path.is_dir());
        let lists = SEARCH_VARIABLES.into_iter().filter_map(env::var_os);
        let listed = lists.flat_map(|list| Vec::from_iter(env::split_paths(&list)));
        usual.chain(named).chain(listed).collect()
    }

    fn namesakes(&self, folders: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let mut endings = HashMap::<&OsStr, Vec<&Path>>::new();
        for input in &self.files {
            let mut parts = input.iter();
            while let (ending, Some(first)) = (parts.as_path(), parts.next()) {
                endings.entry(first).or_default().push(ending);
            }
        }
        let mut namesakes = BTreeSet::new();
        for folder in folders {
            for entry in fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten() {
                let paths = endings.get(&*entry.file_name()).into_iter().flatten().map(|ending| folder.join(ending));
                namesakes.extend(paths.filter(|path| !self.files.contains(path) && path.is_file()));
            }
        }
        namesakes
    }
}

fn is_installed(file: &Path) -> bool {
    SYSTEM.iter().any(|prefix| file.as_os_str().as_bytes().starts_with(prefix.as_bytes()))
}

fn with_state(key: Key, file: &Path) -> Key {
    let key = key.with(file);
    match file.metadata() {
        Ok(state) if is_installed(file) => key.with((state.len(), state.modified().ok())),
        // A copy can keep the time of modification, but not that of the last change.
        Ok(state) if state.len() > LARGEST_READ => key.with((state.len(), state.ctime(), state.ctime_nsec())),
        _ => key.with(fs::read(file).ok()),
    }
}

/// The files that Makefile rules depend on.
fn prerequisites(rules: &[u8]) -> Vec<PathBuf> {
    let mut words = vec![Vec::new()];
    let mut bytes = rules.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let escaped = bytes.next_if(|&next| matches!((byte, next), (b'\\', b' ' | b'#') | (b'$', b'$')));
        let ends_word = byte.is_ascii_whitespace() || (byte == b'\\' && bytes.peek() == Some(&b'\n'));
        match words.last_mut() {
            Some(word) if !ends_word => word.push(escaped.unwrap_or(byte)),
            _ => words.push(Vec::new()),
        }
    }
    words.into_iter().map(|word| PathBuf::from(OsString::from_vec(word))).filter(|path| path.is_file()).collect()
}

/// The files in the output of `ld --trace`, where the member of an archive is `(ARCHIVE)MEMBER` or `ARCHIVE(MEMBER)`.
fn linked_files(list: &[u8]) -> BTreeSet<PathBuf> {
    let lines = list.split(|&byte| byte == b'\n');
    let names = lines.flat_map(|line| [line].into_iter().chain(line.split(|byte| b"()".contains(byte))));
    names.map(|name| PathBuf::from(OsStr::from_bytes(name))).filter(|path| path.is_file()).collect()
}

/// Both names under which `-l` would find each of the libraries.
fn library_twins(linked: &BTreeSet<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let names = linked.iter().filter_map(|file| file.file_name()).filter(|name| name.as_bytes().starts_with(b"lib"));
    names.flat_map(|name| ["a", "so"].map(|extension| Path::new(name).with_extension(extension)))
}

/// Every part of the flags that could be a path, those for other programs and in their `@FILE`s included.
fn named_paths(flags: &[OsString]) -> BTreeSet<PathBuf> {
    let mut texts: Vec<_> = flags.iter().map(|flag| flag.as_bytes().to_vec()).collect();
    let mut paths = BTreeSet::new();
    while let Some(text) = texts.pop() {
        let items = text.split(|byte| b",=".contains(byte));
        let words = text.split(|byte| b",=\"'".contains(byte) || byte.is_ascii_whitespace());
        for part in [&text[..]].into_iter().chain(items).chain(words) {
            let attached = PATH_OPTIONS.iter().find_map(|option| part.strip_prefix(option.as_bytes()));
            let path = PathBuf::from(OsStr::from_bytes(attached.unwrap_or(part)));
            if paths.insert(path.clone()) && part.starts_with(b"@") {
                texts.extend(fs::read(path).ok());
            }
        }
    }
    paths
}

/// The names that the sources and headers may have looked for without including them.
fn probed_names(cache: &Cache, compiled: &BTreeSet<PathBuf>, flags: &[OsString]) -> BTreeSet<PathBuf> {
    let mut probed = BTreeSet::new();
    // The operand of `__has_include` may be a macro. If the user's own files ask, any name that they define counts.
    let mut defined: BTreeSet<_> = flags.iter().flat_map(|flag| enclosed_names(&flag.to_string_lossy())).collect();
    let mut user_probes = false;
    for file in compiled {
        let is_users = !is_installed(file) && !file.starts_with(cache.root());
        let text = if is_executable(file) && file.extension().is_none() { None } else { fs::read(file).ok() };
        let text = String::from_utf8_lossy(&text.unwrap_or_default()).replace("\\\r\n", "").replace("\\\n", "");
        for line in text.lines() {
            if ["has_include", "HAS_INCLUDE", ".incbin"].iter().any(|word| line.contains(word)) {
                probed.extend(enclosed_names(line));
                user_probes |= is_users;
            } else if is_users && line.trim_start().starts_with('#') {
                defined.extend(enclosed_names(line));
            }
        }
    }
    if user_probes {
        probed.append(&mut defined);
    }
    probed
}

/// What stands between quotes or angle brackets. The text between two such names comes too, which does no harm.
fn enclosed_names(line: &str) -> Vec<PathBuf> {
    let pieces: Vec<_> = line.split(['"', '<', '>']).map(|piece| piece.trim_end_matches('\\')).collect();
    let inner = pieces.get(1..pieces.len() - 1).unwrap_or_default();
    inner.iter().filter(|name| !name.is_empty() && !name.contains(['(', ')', '\0'])).map(PathBuf::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_name_files_with_escapes() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["a b.cu", "c#$.h"].map(|name| folder.path().join(name));
        for file in files.iter() {
            fs::write(file, "").unwrap();
        }
        let rules = format!("target : {0}/a\\ b.cu\\\n    {0}/c\\#$$.h\n", folder.path().display());
        assert_eq!(prerequisites(rules.as_bytes()), files);
    }

    #[test]
    fn a_namesake_has_the_ending_of_an_input() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("cub")).unwrap();
        let [plain, nested, others @ ..] =
            ["mma.h", "cub/scan.cuh", "cub/mma.h", "a.cu"].map(|name| folder.path().join(name));
        for file in [&plain, &nested].into_iter().chain(&others) {
            fs::write(file, "").unwrap();
        }
        let inputs = Inputs {
            files: ["/cuda/mma.h".into(), "/cuda/cub/scan.cuh".into(), others[1].clone()].into(),
            ..Inputs::default()
        };
        assert_eq!(inputs.namesakes(&[folder.path().to_owned()].into()), [plain, nested].into());
    }

    #[test]
    fn a_path_is_found_in_any_spelling() {
        let flags = ["-I", "a", "-Ib,c", "-I=d e", "-Xcompiler=-Wall -iquotef", "-Xlinker", "--version-script=g"];
        let paths = named_paths(&flags.map(OsString::from));
        for name in ["a", "b", "c", "d e", "f", "g"] {
            assert!(paths.contains(Path::new(name)), "{name}");
        }
    }

    #[test]
    fn a_line_may_probe_several_names() {
        let line = r#"#if __has_include("a b.h") || __has_include(<c/d.h>) /* .incbin \"e\" */"#;
        assert_eq!(enclosed_names(line), ["a b.h", "c/d.h", "e"].map(PathBuf::from));
    }
}
