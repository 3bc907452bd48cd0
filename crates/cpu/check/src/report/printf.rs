//! Formats that a GPU's `printf` gets wrong.

use softwarp_findings::{Finding, Kind, Role};
use softwarp_ir::Loc;
use softwarp_semantics::{Misprint, MisprintedFormat};

use crate::launch::LaunchChecker;
use crate::shape::Thread;

impl LaunchChecker {
    pub fn report_format(&self, loc: Loc, who: Thread, format: &MisprintedFormat) {
        self.report((Kind::PrintfFormat, loc.0, 0), who, 1, || {
            let (effect, help) = match format.misprint {
                Misprint::StarPrecision => ("prints it as it stands", "write the precision into the format"),
                Misprint::CharSize => ("prints a wrong value", "drop `hh`: the argument is passed as an `int`"),
                Misprint::UnknownSize => (
                    "reads the later arguments from the wrong place",
                    "the only sizes are `h`, `l` and `ll`: use `%llu`, and cast to `unsigned long long`",
                ),
                Misprint::TooManyArguments => ("prints it as it stands", "a call takes at most 32 arguments: split it"),
            };
            Finding::new(
                Kind::PrintfFormat,
                format!("a GPU's `printf` does not support `{}` here, and {effect}", format.conversion),
            )
            .label(Role::Fault, self.code.trace_of(loc), format!("{} prints it", self.shape.name(who)))
            .help(help)
        });
    }
}
