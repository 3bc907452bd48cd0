//! The patterns of kernel filters and suppressions.

/// Whether `pattern` matches all of `text`. A `*` stands for any run of characters; nothing else is special.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

/// Whether a kernel is among those that the patterns choose, which is all of them if there is no pattern. A pattern may
/// leave out the arguments of a template, and anonymous namespaces.
pub fn selects(patterns: &[String], kernel: &str) -> bool {
    let chooses = |name: &str| {
        let names = [name, name.split('<').next().unwrap_or(name)];
        patterns.iter().any(|pattern| names.iter().any(|name| matches(pattern, name)))
    };
    patterns.is_empty() || chooses(kernel) || chooses(&kernel.replace("(anonymous namespace)::", ""))
}

#[cfg(test)]
mod tests {
    use super::{matches, selects};

    #[test]
    fn a_pattern_may_leave_out_what_the_author_did_not_write() {
        let scan = ["scan".to_owned()];
        assert!(selects(&scan, "(anonymous namespace)::scan<int>"));
        assert!(!selects(&scan, "cub::scan"));
    }

    #[test]
    fn a_star_stands_for_any_run() {
        for (pattern, text) in [("scan", "scan"), ("*", ""), ("cub::*", "cub::Scan<int>"), ("a*b*c", "a-b-b-c")] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("scan", "scan2"), ("a*a", "a"), ("a*b*c", "a-c"), ("*.cu", "x.cuh")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
