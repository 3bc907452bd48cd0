//! The catalogue of arithmetic instructions, read from `forms.txt`.

use std::sync::LazyLock;

use crate::kind::ValueKind;

/// The scratch registers that forms use.
pub const SCRATCH: &str = ".reg .b16 %s<1>;\n.reg .b32 %t<2>;\n.reg .b64 %w<1>;\n.reg .pred %q<2>;";

/// Spellings of an instruction, or of a short sequence, that take the same kinds of operand.
pub struct Group {
    pub result: ValueKind,
    pub sources: Vec<ValueKind>,
    pub spellings: Vec<String>,
    pub common: bool,
    /// Whether PTX fixes the results, apart from the payloads of NaNs.
    pub exact: bool,
}

pub static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    let lines = include_str!("forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| Group::parse(line).unwrap_or_else(|| panic!("forms.txt has a bad line: {line}"))).collect()
});

impl Group {
    fn parse(line: &str) -> Option<Self> {
        let (signature, text) = line.trim_start_matches(['!', '~', ' ']).split_once(' ')?;
        let kinds: Vec<ValueKind> =
            signature.replace('=', "").chars().map(ValueKind::from_letter).collect::<Option<_>>()?;
        let (&result, sources) = kinds.split_first()?;
        let common = line.starts_with('!');
        let exact = !line.starts_with('~');
        Some(Self { result, sources: sources.to_vec(), spellings: expand(text)?, common, exact })
    }
}

/// Every choice of the alternatives in a text.
fn expand(text: &str) -> Option<Vec<String>> {
    let Some((before, rest)) = text.split_once('(') else { return Some(vec![text.into()]) };
    let (choices, after) = rest.split_once(')')?;
    let endings = expand(after)?;
    let choices = choices.replace(", ", "\t");
    let choices = choices.split(',').map(|choice| choice.replace('\t', ", "));
    Some(choices.flat_map(|choice| endings.iter().map(move |ending| format!("{before}{choice}{ending}"))).collect())
}

/// The PTX of a spelling, given the registers of its result and sources.
pub fn instantiate(spelling: &str, registers: &[String]) -> String {
    if !spelling.contains('$') {
        return format!("{spelling} {};", registers.join(", "));
    }
    let numbered = registers.iter().enumerate();
    numbered.fold(format!("{spelling};"), |text, (index, register)| text.replace(&format!("${index}"), register))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_multiply_out() {
        assert_eq!(expand("a(,.x) ($1, $2,$2)").unwrap(), ["a $1, $2", "a $2", "a.x $1, $2", "a.x $2"]);
    }
}
