//! Decides whose each word of a command line is: softwarp's, the compiler's or the program's.
//!
//! ```text
//! softwarp VERB [OPTIONS] PROGRAM [--] [ARGS]
//! softwarp VERB [OPTIONS] SOURCE [OPTIONS, compiler's flags and files, plain ARGS] [-- ARGS]
//! ```

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use crate::options::COMPILER_WORD;

const SOURCES: [&str; 6] = ["cu", "c", "cc", "cpp", "cxx", "c++"];
const OBJECTS: [&str; 3] = ["o", "a", "so"];

/// The options of nvcc and clang whose value may be the next word.
const TAKE_VALUES: &str = "\
    -o --output-file -I --include-path -isystem --system-include -include --pre-include -D --define-macro \
    -U --undefine-macro -L --library-path -l --library -O --optimize -x --x -std --std -m --machine \
    -arch --gpu-architecture -code --gpu-code -gencode --generate-code -rdc --relocatable-device-code \
    -ccbin --compiler-bindir -cudart --cudart -cudadevrt --cudadevrt -t --threads -optf --options-file \
    -Xcompiler --compiler-options -Xlinker --linker-options -Xptxas --ptxas-options -Xnvlink --nvlink-options \
    -Xfatbin -Xcudafe -Xcicc -Xclang -maxrregcount --maxrregcount -default-stream --default-stream \
    -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad -dopt --dopt -Werror --Werror \
    -diag-suppress --diag-suppress -diag-warn --diag-warn -diag-error --diag-error -keep-dir --keep-dir \
    -compress-mode --compress-mode -split-compile --split-compile -Ofc --Ofast-compile -MF -MT \
    -ftemplate-depth --ftemplate-depth -ftemplate-backtrace-limit --ftemplate-backtrace-limit \
    -static-global-template-stub --static-global-template-stub";

/// Whether softwarp compiles this file to run it.
pub fn is_source(file: impl AsRef<Path>) -> bool {
    has_extension(file.as_ref(), &SOURCES)
}

pub fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// Rewrites a command line so that clap can take nothing of the program's for an option.
pub fn arrange(softwarp: &Command, words: Vec<OsString>) -> Result<Vec<OsString>> {
    let Some(name) = words.get(1) else { return Ok(words) };
    let Some(verb) = softwarp.find_subcommand(name) else {
        if is_source(name) || (Path::new(name).is_file() && Path::new(name).components().count() > 1) {
            bail!("say what to do with it, as in `softwarp run {0}` or `softwarp check {0}`", name.display());
        }
        return Ok(words);
    };
    if !verb.get_positionals().any(|argument| argument.get_id() == "program") {
        return Ok(words);
    }

    let mut words = words.into_iter().peekable();
    let mut ours: Vec<OsString> = words.by_ref().take(2).collect();
    let program = loop {
        let Some(word) = words.next() else { return Ok(ours) };
        if word == "--" {
            return Ok(ours.into_iter().chain([word]).chain(words).collect());
        }
        if !is_option(&word) {
            break word;
        }
        match own_option(verb, &word) {
            Some(values) => ours.extend([word].into_iter().chain(words.by_ref().take(values))),
            None if !word.as_encoded_bytes().starts_with(b"--") => bail!(
                "{} is not an option of softwarp. A compiler's flags go after the source file, and a program's \
                 arguments after the program",
                word.display()
            ),
            // Clap names the option that is most like it.
            None => ours.push(word),
        }
    };

    let mut arguments = Vec::new();
    while is_source(&program)
        && let Some(word) = words.next_if(|word| word != "--")
    {
        if let Some(values) = own_option(verb, &word) {
            ours.extend([word].into_iter().chain(words.by_ref().take(values)));
        } else if is_option(&word) || is_source(&word) || has_extension(word.as_ref(), &OBJECTS) {
            let values = usize::from(TAKE_VALUES.split(' ').any(|flag| word == flag));
            for word in [word].into_iter().chain(words.by_ref().take(values)) {
                ours.push([OsStr::new(&format!("--{COMPILER_WORD}=")), &word].into_iter().collect());
            }
        } else {
            arguments.push(word);
        }
    }
    words.next_if(|word| word == "--");
    Ok(ours.into_iter().chain(["--".into(), program]).chain(arguments).chain(words).collect())
}

/// A lone dash and a negative number are arguments.
fn is_option(word: &OsStr) -> bool {
    matches!(word.as_encoded_bytes(), [b'-', next, ..] if !next.is_ascii_digit())
}

/// How many of the following words belong to `word`, if it is an option of `verb`.
fn own_option(verb: &Command, word: &OsStr) -> Option<usize> {
    if word == "-h" || word == "--help" {
        return Some(0);
    }
    let word = word.to_string_lossy();
    let long = word.strip_prefix("--")?;
    let name = long.split('=').next()?;
    let option = verb.get_arguments().find(|option| option.get_long() == Some(name))?;
    Some(usize::from(name == long && option.get_action().takes_values()))
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;
    use crate::options::RunOptions;

    fn arranged(line: &str) -> String {
        let softwarp = Command::new("softwarp").subcommand(RunOptions::augment_args(Command::new("run")));
        let words = format!("softwarp run {line}").split(' ').map(OsString::from).collect();
        let words = arrange(&softwarp, words).unwrap();
        words[2..].join(OsStr::new(" ")).into_string().unwrap().replace(&format!("--{COMPILER_WORD}="), "cc:")
    }

    #[test]
    fn all_after_a_program_is_its_own() {
        assert_eq!(arranged("--seed 1 ./app --seed 2"), "--seed 1 -- ./app --seed 2");
        assert_eq!(arranged("--seed=1 make -- -j4 -- x"), "--seed=1 -- make -j4 -- x");
        assert_eq!(arranged("cargo run -- x"), "-- cargo run -- x");
        assert_eq!(arranged("train.py --device cpu a.cu"), "-- train.py --device cpu a.cu");
        assert_eq!(arranged("-- rm -- -f"), "-- rm -- -f");
    }

    #[test]
    fn the_words_after_a_source_file_are_shared_out() {
        assert_eq!(arranged("a.cu b.cu -O3 c.o -- -n 1"), "cc:b.cu cc:-O3 cc:c.o -- a.cu -n 1");
        assert_eq!(arranged("A.CU 64 --seed 1 -5 -I include"), "--seed 1 cc:-I cc:include -- A.CU 64 -5");
        assert_eq!(arranged("a.cu -Xcompiler --seed x"), "cc:-Xcompiler cc:--seed -- a.cu x");
        assert_eq!(arranged("--nvcc-flags -O2 a.cu -- b.cu"), "--nvcc-flags -O2 -- a.cu b.cu");
    }
}
