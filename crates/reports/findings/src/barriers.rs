//! Makes one finding of the races that one missing barrier causes.
//!
//! A tile that is written on one line and read on nine gives nine pairs of lines. Races in the shared memory of one
//! kernel that have a line in common are nearly always one mistake, and where they are two, mending one shows the other.

use crate::finding::{Finding, Frame, Label, Role};
use crate::kind::Kind;

pub(crate) fn join_shared_races(findings: Vec<Finding>) -> Vec<Finding> {
    let mut joined: Vec<Finding> = Vec::new();
    for mut finding in findings {
        let mut place = joined.len();
        // It may link several earlier findings, of which the first gives the message and the place in the report.
        while let Some(index) = joined.iter().rposition(|earlier| share_a_line(earlier, &finding)) {
            finding = join(joined.remove(index), finding);
            place = place.min(index);
        }
        joined.insert(place, finding);
    }
    joined
}

fn share_a_line(a: &Finding, b: &Finding) -> bool {
    [a.kind, b.kind] == [Kind::SharedRace; 2] && a.kernel == b.kernel && faults(a).any(|label| shows(b, label))
}

fn join(mut first: Finding, second: Finding) -> Finding {
    first.count += second.count;
    for label in faults(&second) {
        if !shows(&first, label) {
            let after_faults =
                first.labels.iter().rposition(|label| label.role == Role::Fault).map_or(0, |last| last + 1);
            first.labels.insert(after_faults, label.clone());
        }
    }
    first
}

fn faults(finding: &Finding) -> impl Iterator<Item = &Label> {
    finding.labels.iter().filter(|label| label.role == Role::Fault)
}

/// Whether a finding has a fault at the same line of the user's, called from the same lines.
fn shows(finding: &Finding, label: &Label) -> bool {
    let lines: Vec<&Frame> = label.trace.user_frames().collect();
    !lines.is_empty() && faults(finding).any(|own| own.trace.user_frames().eq(lines.iter().copied()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Trace;

    #[test]
    fn races_that_are_linked_by_a_line_are_one_finding() {
        let race = |lines: [u32; 2]| {
            let at =
                |finding: Finding, line| finding.label(Role::Fault, Trace::Source(vec![Frame::new("a.cu", line)]), "");
            lines.into_iter().fold(Finding::new(Kind::SharedRace, ""), at)
        };
        let joined = join_shared_races([[1, 5], [8, 9], [2, 6], [1, 6]].map(race).into());
        let sizes: Vec<_> = joined.iter().map(|finding| (finding.labels.len(), finding.count)).collect();
        assert_eq!(sizes, [(4, 3), (2, 1)]);
    }
}
