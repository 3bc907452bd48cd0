//! Which of a crate's files name which, read from their tokens.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// From the crate's root, which is empty.
pub type ModulePath = Vec<String>;

#[derive(Default)]
pub struct Crate {
    files: BTreeMap<ModulePath, Vec<Reference>>,
    pub has_unsafe: bool,
    pub forbids_unsafe: bool,
}

/// A path in the source.
struct Reference {
    /// The module in which it stands, which may be one inside the file.
    from: ModulePath,
    segments: Vec<String>,
    /// The name that it brings into scope, if it is part of a `use`.
    binds: Option<String>,
    is_export: bool,
}

impl Crate {
    pub fn read(folder: &Path) -> Self {
        let mut source = Self::default();
        source.add_folder(&folder.join("src"), &[]);
        source
    }

    /// From the text of each module.
    pub fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut source = Self::default();
        for (module, text) in files {
            source.add_file(module.split_terminator('/').map(str::to_owned).collect(), text);
        }
        source
    }

    /// The files that define what each file names. Exports are followed to their source. A module's file and the files
    /// below it are parts of one thing, so what they take from each other is left out.
    pub fn imports(&self) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
        let imports_of = |(file, references): (&ModulePath, &Vec<Reference>)| {
            let sources = references.iter().filter(|path| !path.is_export).filter_map(|path| self.source_of(path));
            (file.clone(), sources.filter(|source| !source.starts_with(file) && !file.starts_with(source)).collect())
        };
        self.files.iter().map(imports_of).collect()
    }

    /// `None` for what belongs to another crate.
    fn source_of(&self, reference: &Reference) -> Option<ModulePath> {
        let mut module = reference.from.clone();
        for (index, segment) in reference.segments.iter().enumerate() {
            let child = [module.as_slice(), std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.files.contains_key(&child) => module = child,
                _ if index == 0 => return None,
                _ => {
                    let mut references = self.files.get(&module)?.iter();
                    match references.find(|other| other.from == module && other.binds.as_ref() == Some(segment)) {
                        Some(other) if !std::ptr::eq(other, reference) => return self.source_of(other),
                        _ => break,
                    }
                }
            }
        }
        self.files.contains_key(&module).then_some(module)
    }

    fn add_folder(&mut self, folder: &Path, module: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let is_own_file = ["mod", "lib"].contains(&&*name) || (name == "main" && !folder.join("lib.rs").exists());
            let module = if is_own_file { module.to_vec() } else { [module, &[name]].concat() };
            if path.is_dir() {
                self.add_folder(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.add_file(module, &fs::read_to_string(&path).unwrap());
            }
        }
    }

    fn add_file(&mut self, module: ModulePath, text: &str) {
        self.forbids_unsafe |= module.is_empty() && text.contains("#![forbid(unsafe_code)]");
        let mut references = Vec::new();
        self.scan(text.parse().unwrap(), &module, &mut references);
        self.files.insert(module, references);
    }

    fn scan(&mut self, tokens: TokenStream, module: &ModulePath, references: &mut Vec<Reference>) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut position = 0;
        while position < tokens.len() {
            let (before, rest) = tokens.split_at(position);
            position += match rest {
                [TokenTree::Ident(word), TokenTree::Ident(name), TokenTree::Group(body), ..] if word == "mod" => {
                    if name == "tests" {
                        self.scan(body.stream(), module, &mut Vec::new());
                    } else {
                        self.scan(body.stream(), &[module.as_slice(), &[name.to_string()]].concat(), references);
                    }
                    3
                }
                [TokenTree::Ident(word), tree @ ..] if word == "use" => {
                    // `pub`, or `pub` and a scope in parentheses.
                    let is_export = before.iter().rev().take(2).any(|token| is_word(token, "pub"));
                    1 + read_path(tree, &[], &mut |segments, name| {
                        references.push(Reference { from: module.clone(), segments, binds: Some(name), is_export });
                    })
                }
                [TokenTree::Ident(word), ..] => {
                    self.has_unsafe |= word == "unsafe";
                    read_path(rest, &[], &mut |segments, _| {
                        references.push(Reference { from: module.clone(), segments, binds: None, is_export: false });
                    })
                }
                [TokenTree::Group(group), ..] => {
                    self.scan(group.stream(), module, references);
                    1
                }
                _ => 1,
            };
        }
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_punctuation(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punctuation) if punctuation.as_char() == mark)
}

/// Gives `found` the path at the start of `tokens`, or each in a tree of paths, with its last name or its alias. Returns
/// how many tokens that took.
fn read_path(tokens: &[TokenTree], prefix: &[String], found: &mut dyn FnMut(Vec<String>, String)) -> usize {
    let mut segments = prefix.to_vec();
    let mut rest = tokens;
    while let [TokenTree::Ident(segment), after @ ..] = rest {
        segments.push(segment.to_string());
        rest = after;
        match rest {
            [first, second, after @ ..] if is_punctuation(first, ':') && is_punctuation(second, ':') => rest = after,
            _ => break,
        }
        if let [TokenTree::Group(group), after @ ..] = rest {
            let branches: Vec<TokenTree> = group.stream().into_iter().collect();
            for branch in branches.split(|token| is_punctuation(token, ',')).filter(|branch| !branch.is_empty()) {
                read_path(branch, &segments, found);
            }
            return tokens.len() - after.len();
        }
    }
    let alias = match rest {
        [word, TokenTree::Ident(alias), ..] if is_word(word, "as") => Some(alias.to_string()),
        _ => None,
    };
    if let Some(name) = alias.or_else(|| segments.last().cloned()) {
        found(segments, name);
    }
    tokens.len() - rest.len()
}
