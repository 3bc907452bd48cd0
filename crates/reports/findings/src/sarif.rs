//! The report that `--sarif` writes: SARIF 2.1.0, which code hosts show beside the source.

use std::path::Path;

use serde_json::{Value, json};

use crate::{Finding, Frame, Kind, Report, Role};

/// Files under `root` are named relative to it, which is how code hosts find them in a repository.
pub fn to_sarif(report: &Report, root: &Path) -> Value {
    let rules: Vec<Value> =
        Kind::ALL.iter().map(|kind| json!({"id": kind, "shortDescription": {"text": kind.definition()}})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "softwarp", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": report.findings.iter().map(|finding| result(finding, root)).collect::<Vec<_>>(),
        }],
    })
}

fn result(finding: &Finding, root: &Path) -> Value {
    let mut placed: Vec<_> = finding.labels.iter().filter_map(|label| Some((label, label.trace.place()?))).collect();
    placed.sort_by_key(|(label, place)| (place.library, label.role != Role::Fault));
    let mut locations = placed.iter().enumerate().map(|(id, (label, place))| {
        json!({"id": id, "physicalLocation": physical(place, root), "message": message(&label.text)})
    });
    let first: Vec<Value> = locations.next().into_iter().collect();
    let help = finding.help.iter().map(|help| format!("help: {help}"));
    let text: Vec<String> = std::iter::once(finding.headline()).chain(finding.notes.clone()).chain(help).collect();
    json!({
        "ruleId": finding.kind,
        "ruleIndex": finding.kind as usize,
        "level": "error",
        "message": message(&text.join("\n")),
        "locations": first,
        "relatedLocations": locations.collect::<Vec<_>>(),
        "occurrenceCount": finding.count,
    })
}

/// In SARIF, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    json!({"text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")})
}

fn physical(place: &Frame, root: &Path) -> Value {
    let file = Path::new(&place.file);
    let file = file.strip_prefix(root).unwrap_or(file);
    let mut uri = String::from(if file.is_absolute() { "file://" } else { "" });
    for byte in file.to_string_lossy().bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            uri.push_str(&format!("%{byte:02X}"));
        }
    }
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": place.line.max(1)}})
}
