//! The options for ptxas that travel with PTX, such as `-maxrregcount`.
//!
//! A fat binary keeps them in an entry's header. Once the text is out of it, they are a comment on its last line.

const MARK: &str = "// ptxas options: ";

/// What the options that decide a kernel's registers begin with. Others may name files, which ptxas would write.
const KEPT: [&str; 4] = ["-maxrregcount=", "--maxrregcount=", "-O", "--opt-level="];

/// What to append to a text that is to be assembled with these options. It is empty if none of them matters.
pub fn options_comment(options: &str) -> String {
    let options = options.replace("maxrregcount ", "maxrregcount=");
    match kept(&options).join(" ") {
        none if none.is_empty() => none,
        options => format!("\n{MARK}{options}\n"),
    }
}

/// The options that [`options_comment`] has appended to the text.
pub fn ptxas_options(text: &str) -> Vec<&str> {
    text.lines().next_back().and_then(|line| line.strip_prefix(MARK)).map(kept).unwrap_or_default()
}

fn kept(options: &str) -> Vec<&str> {
    let has_number = |word: &str, start| word.strip_prefix(start).is_some_and(|value| value.parse::<u32>().is_ok());
    options.split_whitespace().filter(|word| KEPT.iter().any(|&start| has_number(word, start))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_options_that_decide_registers_travel() {
        let text = format!(".version 9.0\n{}", options_comment("-v -O1 -o file -maxrregcount 32 "));
        assert_eq!(ptxas_options(&text), ["-O1", "-maxrregcount=32"]);
        assert_eq!(options_comment("-v"), "");
    }
}
