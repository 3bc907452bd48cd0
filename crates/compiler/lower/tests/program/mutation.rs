//! Damages the sample modules at random. Whatever still lowers must verify, and nothing may panic.
//! `SOFTWARP_FUZZ_CASES` sets how many are tried, and `SOFTWARP_FUZZ_FILES` adds PTX files, separated by colons.

use softwarp_ir::verify;

use crate::common::{link, samples};

const DEFAULT_CASES: u64 = 2000;

const EXTREMES: [&str; 12] =
    ["0", "-1", "4294967295", "4294967296", "9223372036854775808", "_", "{", "}", "é", ".b128", ".pred", ".v4"];

/// Words with their leading dots, and single other characters.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || "_%$".contains(c);
    let mut rest = text;
    let next = || {
        let mut characters = rest.chars();
        let first = characters.next()?;
        let after = characters.as_str();
        let after = if is_word(first) || first == '.' { after.trim_start_matches(is_word) } else { after };
        let token;
        (token, rest) = rest.split_at(rest.len() - after.len());
        Some(token)
    };
    std::iter::from_fn(next).collect()
}

fn mutate(text: &str, random: &mut fastrand::Rng) -> String {
    let by_line = random.u8(..4) == 0;
    let mut pieces = if by_line { text.split_inclusive('\n').collect() } else { tokens(text) };
    for _ in 0..random.usize(1..4) {
        let [here, there] = [(); 2].map(|()| random.usize(..pieces.len()));
        // A piece of the same kind most often still parses.
        let kind = |piece: &str| piece.chars().next().map(|c| if c.is_alphabetic() { 'a' } else { c });
        let similar = pieces.iter().cycle().skip(there).find(|piece| kind(piece) == kind(pieces[here])).copied();
        match random.u8(..8) {
            0 => pieces[here] = "",
            1 => pieces.insert(here, pieces[there]),
            2 => pieces[here] = EXTREMES[random.usize(..EXTREMES.len())],
            _ => pieces[here] = similar.unwrap_or_default(),
        }
    }
    pieces.concat()
}

#[test]
fn damaged_ptx_is_refused_or_lowers_to_valid_ir() {
    let cases = std::env::var("SOFTWARP_FUZZ_CASES").map_or(DEFAULT_CASES, |cases| cases.parse().unwrap());
    let mut texts: Vec<String> = samples().into_iter().map(|(_, text)| text).collect();
    if let Some(files) = std::env::var_os("SOFTWARP_FUZZ_FILES") {
        texts.extend(std::env::split_paths(&files).map(|path| std::fs::read_to_string(path).unwrap()));
    }
    let mut lowered = 0;
    for seed in 0..cases {
        let text = mutate(&texts[seed as usize % texts.len()], &mut fastrand::Rng::with_seed(seed));
        let outcome = std::panic::catch_unwind(|| {
            let Ok(program) = link(&[&text]) else { return 0 };
            let check = |name| match program.lower(name) {
                Ok(kernel) => verify(&kernel).map(|()| 1).unwrap(),
                Err(error) if error.message.starts_with("internal error") => panic!("{error}"),
                Err(_) => 0,
            };
            program.kernel_names().map(check).sum()
        });
        lowered += outcome.unwrap_or_else(|_| panic!("seed {seed} fails:\n{text}"));
    }
    assert!(lowered > cases / 10, "only {lowered} of {cases} cases got as far as the passes");
}
