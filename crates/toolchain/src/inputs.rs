//! The files that a build read, and whether another build would read the same.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use softwarp_cache::{Cache, Key};

const SYSTEM: &str = "/usr";
/// A larger file is told by its size and time alone, as are the system's hundreds of headers.
const LARGEST_READ: u64 = 1 << 20;

/// The options and variables that add folders to the search for headers and libraries.
const SEARCH_OPTIONS: [&str; 6] = ["-I", "--include-path", "-isystem", "--system-include", "-L", "--library-path"];
const SEARCH_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];

pub(crate) struct Inputs(BTreeSet<PathBuf>);

impl Inputs {
    /// What the compiler listed in its Makefile `rules`, what `flags` link, and `more`.
    pub fn of_build(cache: &Cache, rules: &[u8], flags: &[OsString], more: impl IntoIterator<Item = PathBuf>) -> Self {
        let root = cache.root().canonicalize().unwrap_or_else(|_| cache.root().to_owned());
        // Links in the cache lead to the user's files.
        let lasting = |input: PathBuf| {
            let target = input.starts_with(cache.root()).then(|| input.canonicalize().ok()).flatten();
            target.filter(|target| !target.starts_with(&root)).unwrap_or(input)
        };
        Self(prerequisites(rules).into_iter().chain(linked_files(flags)).chain(more).map(lasting).collect())
    }

    pub fn from_bytes(list: &[u8]) -> Self {
        Self(list.split(|&byte| byte == 0).map(|name| OsStr::from_bytes(name).into()).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        Vec::from_iter(self.0.iter().map(|input| input.as_os_str().as_bytes())).join(&0)
    }

    pub fn edited_since(&self, cache: &Cache, start: SystemTime) -> bool {
        let mut times = self.changeable(cache).filter_map(|input| input.metadata().ok()?.modified().ok());
        times.any(|time| (start..=SystemTime::now()).contains(&time))
    }

    /// The request, the state of each input, and the files that could be taken in place of one.
    pub fn fingerprint(&self, cache: &Cache, request: &Key, flags: &[OsString]) -> Key {
        let key = self.changeable(cache).fold(request.clone(), |key, input| match input.metadata().ok() {
            Some(file) if input.starts_with(SYSTEM) || file.len() > LARGEST_READ => {
                key.with((file.len(), file.modified().ok()))
            }
            _ => key.with(fs::read(input).ok()),
        });
        self.namesakes(&self.searched_folders(cache, flags)).into_iter().fold(key, Key::with)
    }

    /// All but the cache's own files, whose paths change with their contents.
    fn changeable(&self, cache: &Cache) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|input| !input.starts_with(cache.root()))
    }

    /// The user's folders in which the compiler looks: those that it is told, and those of the files that it reads.
    fn searched_folders(&self, cache: &Cache, flags: &[OsString]) -> BTreeSet<PathBuf> {
        let beside = self.changeable(cache).filter(|input| !input.starts_with(SYSTEM)).filter_map(|file| file.parent());
        let named = SEARCH_OPTIONS.into_iter().flat_map(|option| values(flags, option)).map(Path::new);
        let lists = SEARCH_VARIABLES.into_iter().filter_map(env::var_os);
        let listed = lists.flat_map(|list| Vec::from_iter(env::split_paths(&list)));
        beside.chain(named).map(Path::to_owned).chain(listed).collect()
    }

    /// The other files that `folders` hold under some ending of an input's path. A new one may hide that input.
    fn namesakes(&self, folders: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let mut endings = HashMap::<&OsStr, Vec<&Path>>::new();
        for input in &self.0 {
            let mut parts = input.iter();
            while let (ending, Some(first)) = (parts.as_path(), parts.next()) {
                endings.entry(first).or_default().push(ending);
            }
        }
        let mut namesakes = BTreeSet::new();
        for folder in folders {
            for entry in fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten() {
                let paths = endings.get(&*entry.file_name()).into_iter().flatten().map(|ending| folder.join(ending));
                namesakes.extend(paths.filter(|path| !self.0.contains(path) && path.is_file()));
            }
        }
        namesakes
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

/// The objects and libraries that `flags` name, directly or with `-L` and `-l`.
fn linked_files(flags: &[OsString]) -> impl Iterator<Item = PathBuf> {
    let archives = values(flags, "-L")
        .flat_map(move |folder| values(flags, "-l").map(move |name| format!("{folder}/lib{name}.a").into()));
    flags.iter().map(PathBuf::from).chain(archives).filter(|path| path.is_file())
}

/// What `flags` give to an option that takes lists, as in `-I a`, `-Ia,b` and `-I=a`.
fn values<'a>(flags: &'a [OsString], option: &'static str) -> impl Iterator<Item = &'a str> {
    let list = move |(index, flag): (usize, &'a OsString)| match flag.to_str()?.strip_prefix(option)? {
        "" => flags.get(index + 1)?.to_str(),
        attached => Some(attached.strip_prefix('=').unwrap_or(attached)),
    };
    flags.iter().enumerate().filter_map(list).flat_map(|list| list.split(','))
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
        let inputs = Inputs(["/cuda/mma.h".into(), "/cuda/cub/scan.cuh".into(), others[1].clone()].into());
        assert_eq!(inputs.namesakes(&[folder.path().to_owned()].into()), [plain, nested].into());
    }

    #[test]
    fn an_option_takes_its_values_in_any_spelling() {
        let flags = ["-I", "a", "-Ib,c", "-DI", "-I=d"].map(OsString::from);
        assert_eq!(Vec::from_iter(values(&flags, "-I")), ["a", "b", "c", "d"]);
    }
}
