//! Holds lowering against PTX's table: each form lowers, or is refused by name as the table says.

use softwarp_lower::ErrorKind;
use softwarp_ptx::isa::{self, Dialect, example};

use crate::common::link;

#[test]
fn every_form_lowers_unless_the_table_calls_it_unsupported() {
    let newest_first: Vec<Dialect> = isa::targets()
        .flat_map(|(target, _)| [(6, 2), isa::NEWEST_VERSION].map(|version| Dialect { target, version }))
        .rev()
        .collect();
    let mut failures = Vec::new();
    for example in isa::forms().iter().flat_map(|form| example::examples(form, 0)) {
        let dialect = newest_first.iter().find(|&&dialect| example.decoded.exists_in(dialect));
        let dialect = dialect.unwrap_or_else(|| panic!("no dialect has {example}"));
        let text = example::module(*dialect, &example.to_string());
        match link(&[&text]).and_then(|program| program.lower("k")) {
            Ok(_) if example.decoded.is_supported() => {}
            Err(error) if !example.decoded.is_supported() && error.kind == ErrorKind::Unsupported => {
                assert!(error.message.contains(example.decoded.form.name), "{error}");
            }
            // A loose row also admits what ptxas would refuse.
            Err(_) if example.decoded.form.is_loose && example.decoded.is_supported() => {}
            outcome => failures.push(format!("{example} {:?}", outcome.err())),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
