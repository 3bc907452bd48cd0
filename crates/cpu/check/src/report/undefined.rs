//! Uses of values that came from unwritten memory, or from a lane outside a shuffle.

use softwarp_api_check::Sites;
use softwarp_api_check::wording::{self, Origin};
use softwarp_findings::Kind;
use softwarp_ir::Space;

use crate::launch::LaunchChecker;
use crate::shape::Thread;
use crate::site::{SiteKind, Usage};

impl LaunchChecker {
    /// `read` is where the `origin` site read the value, if that is known.
    pub fn report_undefined(&self, origin: u32, read: Option<(Space, u64)>, site: u32, usage: Usage, who: Thread) {
        let is_shuffled = matches!(self.code.site(origin).kind, SiteKind::Shuffle);
        let kind = if is_shuffled { Kind::WarpMask } else { Kind::UninitializedRead };
        self.report((kind, origin, 0), who, 1, || {
            let load = || Origin::Load {
                in_shared: matches!(read, Some((Space::Shared, _))),
                place: read.and_then(|(space, address)| Some((self.memory_at(space, address)?, address))),
                element: self.code.element_size(origin),
            };
            let traces = [origin, site].map(|site| self.code.trace(site));
            wording::undefined(if is_shuffled { Origin::Shuffle } else { load() }, traces, &self.shape.name(who), usage)
        });
    }
}
