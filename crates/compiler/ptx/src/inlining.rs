//! Where the code under each `.loc` directive was inlined.

use rustc_hash::FxHashMap;

use crate::ast::{Location, Position};

/// Follows one function's directives, in order, and has the caller build a `T` for each chain of inlined calls.
pub struct Inlining<T> {
    /// The latest position in the function's own file.
    own: Option<Position>,
    /// `inlined_at` gives a position, and means the latest directive that had it.
    latest: FxHashMap<Position, T>,
}

impl<T> Default for Inlining<T> {
    fn default() -> Self {
        Self { own: None, latest: FxHashMap::default() }
    }
}

impl<T: Clone> Inlining<T> {
    /// The chain of a directive. `link` puts a position before the chain of the call that brought its code in, if any.
    pub fn enter(&mut self, location: &Location<'_>, mut link: impl FnMut(Position, Option<T>) -> T) -> T {
        // rustc and clang name no call, so code from another file is put down to the latest line of the function's own.
        let guess = self.own.filter(|own| own.file != location.position.file);
        let call = location.inlined.map(|(_, call)| call).or(guess);
        if call.is_none() && location.position.line != 0 {
            self.own = Some(location.position);
        }
        let callers = call.map(|call| self.latest.get(&call).cloned().unwrap_or_else(|| link(call, None)));
        let chain = link(location.position, callers);
        self.latest.insert(location.position, chain.clone());
        chain
    }
}
