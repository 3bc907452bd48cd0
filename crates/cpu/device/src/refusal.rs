//! Why the current call is about to fail, which its status alone does not say.

use std::cell::RefCell;

thread_local! {
    static REASON: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Gives the reason, as in "a block whose x is 2048; the range is 1 to 1024".
pub fn explain(reason: String) {
    // This fails only while the thread is ending.
    _ = REASON.try_with(|known| known.replace(Some(reason)));
}

/// Takes the reason that this thread last gave.
pub fn take_reason() -> Option<String> {
    REASON.try_with(RefCell::take).ok().flatten()
}
