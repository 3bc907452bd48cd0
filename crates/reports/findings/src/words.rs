//! Names, numbers and lists as they read in a sentence.

/// The name of a kernel or variable as its author wrote it, without parameters or a return type.
pub fn demangled(symbol: &str) -> String {
    let symbol = without_file_prefix(symbol).unwrap_or(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let name = parsed.and_then(|parsed| parsed.demangle(&options).ok());
    name.map_or_else(|| symbol.to_owned(), |name| without_abi_tags(&name))
}

/// Numba gives each kernel a hundred characters of `[abi:...]`.
fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().unwrap_or_default();
    [first].into_iter().chain(parts.map(|part| part.split_once(']').map_or(part, |(_, rest)| rest))).collect()
}

/// In relocatable code, nvcc makes a `static` name unique as `__nv_static_LENGTH_FILE_NAME`, where LENGTH is FILE's.
fn without_file_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

/// A long name without its template arguments.
pub fn brief(name: &str) -> String {
    const LONGEST: usize = 60;
    match name.split_once('<') {
        Some((template, _)) if name.len() > LONGEST => format!("{template}<...>"),
        _ => name.to_owned(),
    }
}

/// Text from the user's program, without what a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// The same for text of several lines, which keeps its line ends and tabs.
pub fn printable_lines(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

/// "1 launch", "3 launches".
pub fn counted(count: u64, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None if noun.ends_with("ch") || noun.ends_with('s') => format!("{count} {noun}es"),
        None => format!("{count} {noun}s"),
    }
}

/// "a 16-byte", "an 8-byte".
pub fn sized(count: u64, unit: &str) -> String {
    let digits = count.to_string();
    let starts_with_teen = digits.len() % 3 == 2 && (digits.starts_with("11") || digits.starts_with("18"));
    let article = if digits.starts_with('8') || starts_with_teen { "an" } else { "a" };
    format!("{article} {count}-{unit}")
}

/// A thread's or block's index without its trailing zeros: "5", "(5, 2)".
pub fn index(position: [u32; 3], size: [u32; 3]) -> String {
    let [x, y, z] = position;
    match size {
        [_, 1, 1] => x.to_string(),
        [_, _, 1] => format!("({x}, {y})"),
        _ => format!("({x}, {y}, {z})"),
    }
}

/// Rising numbers as runs: "0-15, 20".
pub fn runs(numbers: impl IntoIterator<Item = u32>) -> String {
    const MOST_RUNS: usize = 4;
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let mut parts: Vec<String> = numbers
        .chunk_by(|&a, &b| a + 1 == b)
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    if parts.len() > MOST_RUNS {
        parts.splice(MOST_RUNS.., ["...".to_owned()]);
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_mangling() {
        assert_eq!(["_Z4fillPii", "_Z3sumIfEvPT_", "f"].map(demangled), ["fill", "sum<float>", "f"]);
        assert_eq!(demangled("__nv_static_25__2ec066e1_4_a_cu_f352f5dd__Z4fillPii"), "fill");
        assert_eq!(demangled("__nv_static_99__a"), "__nv_static_99__a");
    }

    #[test]
    fn numbers_read_as_english() {
        assert_eq!(
            [counted(1, "copy"), counted(2, "copy"), counted(0, "launch")],
            ["1 copy", "2 copies", "0 launches"]
        );
        assert_eq!([8, 11, 110, 18000].map(|n| sized(n, "b")), ["an 8-b", "an 11-b", "a 110-b", "an 18000-b"]);
        assert_eq!(runs([0, 1, 2, 7]), "0-2, 7");
        assert_eq!(runs([0, 2, 4, 6, 8]), "0, 2, 4, 6, ...");
    }
}
