//! PTX text under construction.

use std::fmt::{self, Display, Write};

use softwarp_ptx::ast::Guard;

/// Appends formatted lines to a [`Text`].
macro_rules! emit {
    ($text:expr, $($format:tt)*) => { $text.line(format_args!($($format)*)) };
}
pub(crate) use emit;

#[derive(Default)]
pub struct Text {
    pub code: String,
    labels: u32,
}

impl Text {
    pub fn line(&mut self, line: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.code, "\t{line}");
    }

    pub fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("$softwarp_{}", self.labels)
    }

    /// Starts code that only the threads with a true `guard` run. It ends at the label that is returned.
    pub fn skip_unless(&mut self, guard: Option<Guard>) -> String {
        let end = self.new_label();
        if let Some(guard) = guard {
            emit!(self, "{}bra {end};", prefix(Some(Guard { negated: !guard.negated, ..guard })));
        }
        end
    }
}

/// What goes before an instruction with this guard.
pub fn prefix(guard: Option<Guard>) -> impl Display {
    fmt::from_fn(move |f| guard.map_or(Ok(()), |guard| write!(f, "@{} ", condition(guard))))
}

/// A guard as the operand of an instruction.
pub fn condition(guard: Guard) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{}{}", if guard.negated { "!" } else { "" }, guard.predicate))
}
