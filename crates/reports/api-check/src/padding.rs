//! Tells padding from results that are missing, among the unwritten bytes of a copy to the host.
//!
//! A *gap* is a run of bytes that nothing wrote. Gaps are padding if they repeat at a fixed pitch from one end of the
//! copy to the other, as those of padded rows and of arrays of structs do. A copy that is small enough to be one struct
//! may also have the gaps that aligning its members would leave. Any other gap is a missing result, however short.

use std::ops::Range;

/// The most gaps in one period of a pattern.
const MAX_GAPS_PER_PERIOD: usize = 1 << 12;

/// A copy of fewer bytes may be of a single struct.
const SMALL_COPY: u64 = 128;

const LARGEST_ALIGNMENT: u64 = 16;

/// The index of a gap that is not padding. The gaps are in rising order, within a copy of `size` bytes.
pub(crate) fn missing_result(gaps: &[Range<u64>], size: u64) -> Option<usize> {
    let periods = 1..=(gaps.len().saturating_sub(1)).min(MAX_GAPS_PER_PERIOD);
    if periods.into_iter().any(|count| repeats(gaps, count, size)) {
        return None;
    }
    let suspects = gaps.iter().enumerate().filter(|(_, gap)| size >= SMALL_COPY || !aligns_member(gap));
    // Where padding and a missing result are mixed, the latter is the longer.
    suspects.min_by_key(|(_, gap)| std::cmp::Reverse(gap.end - gap.start)).map(|(index, _)| index)
}

/// Whether the first `count` gaps come again and again, at least twice, and cover the copy.
fn repeats(gaps: &[Range<u64>], count: usize, size: u64) -> bool {
    let pitch = gaps[count].start - gaps[0].start;
    let one_period_on = |gap: &Range<u64>| gap.start + pitch..size.min(gap.end + pitch);
    // The copy may stop short of the last row's padding.
    let last_of_period = &gaps[count - 1];
    size + (last_of_period.end - last_of_period.start) >= 2 * pitch
        && gaps[0].start < pitch
        && gaps[gaps.len() - count].start + pitch >= size
        && gaps.iter().zip(&gaps[count..]).all(|(earlier, later)| one_period_on(earlier) == *later)
}

/// Whether the gap could lie between two members of a struct, or after the last.
fn aligns_member(gap: &Range<u64>) -> bool {
    gap.end - gap.start < LARGEST_ALIGNMENT.min(1 << gap.end.trailing_zeros()) && gap.start > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In the picture of a copy, each dot is `scale` unwritten bytes.
    fn is_padding(picture: &str, scale: u64) -> bool {
        let mut gaps: Vec<Range<u64>> = Vec::new();
        for (index, _) in picture.match_indices('.') {
            let start = index as u64 * scale;
            match gaps.last_mut() {
                Some(last) if last.end == start => last.end += scale,
                _ => gaps.push(start..start + scale),
            }
        }
        missing_result(&gaps, picture.len() as u64 * scale).is_none()
    }

    #[test]
    fn gaps_that_repeat_are_padding() {
        for picture in ["###", "##.##.", "##..##..##", "##..##..##.", "#.##..#.##..", "#.#.#...#.#.#...", ".##.##"] {
            assert!(is_padding(picture, 64), "{picture}");
        }
        for picture in ["...", "#####.", ".####.", "##.##.##....", "##.##.######", "######.##.##", "#.#.#..#.#."] {
            assert!(!is_padding(picture, 64), "{picture}");
        }
    }

    #[test]
    fn one_struct_may_have_gaps_but_must_not_be_one() {
        assert!(is_padding("#.......##########......", 1));
        assert!(!is_padding("....", 1));
        assert!(!is_padding("####....####....####........####", 1));
        assert!(!is_padding(&format!("{}.", "#".repeat(31)), 4));
    }
}
