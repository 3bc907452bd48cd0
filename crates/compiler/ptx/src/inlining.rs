//! Where the code under each `.loc` directive was inlined.

use crate::ast::{Location, Position};

/// Follows one function's directives, in order.
#[derive(Default)]
pub struct Inlining {
    /// The latest position in the function's own file.
    home: Option<Position>,
}

impl Inlining {
    /// The position of the call that brought this code in, or `None` for the function's own code.
    ///
    /// rustc and clang name no call, so code from another file is put down to the latest line of the function's own.
    pub fn enter(&mut self, location: &Location<'_>) -> Option<Position> {
        let guess = self.home.filter(|home| home.file != location.position.file);
        let call = location.inlined.map(|(_, call)| call).or(guess);
        if call.is_none() && location.position.line != 0 {
            self.home = Some(location.position);
        }
        call
    }
}
