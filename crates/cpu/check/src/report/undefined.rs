//! Uses of values that came from unwritten memory, from a lane outside a shuffle, or from a division by zero.

use std::sync::Arc;

use softwarp_api_check::Sites;
use softwarp_api_check::wording::{self, Origin};
use softwarp_findings::{Finding, Kind, Role};
use softwarp_ir::Space;

use crate::launch::LaunchChecker;
use crate::shape::Thread;
use crate::site::{SiteKind, Usage};

/// Where a load found undefined bits.
#[derive(Clone)]
pub struct UnwrittenRead {
    pub space: Space,
    pub address: u64,
    /// If they are a result that an earlier store left there, the finding that it carries.
    pub carried: Option<Arc<Finding>>,
}

impl LaunchChecker {
    /// The kind of finding that the use of an undefined value from this site is.
    pub fn undefined_kind(&self, origin: u32) -> Kind {
        match self.code.site(origin).kind {
            SiteKind::Shuffle => Kind::WarpMask,
            SiteKind::Division => Kind::DivisionByZero,
            _ => Kind::UninitializedRead,
        }
    }

    /// `read` is where the `origin` site read the value, if that is known.
    pub fn report_undefined(&self, origin: u32, read: Option<&UnwrittenRead>, site: u32, usage: Usage, who: Thread) {
        let describe = || self.describe_undefined(origin, read, site, usage, who);
        self.report((self.undefined_kind(origin), origin, 0), who, 1, describe);
    }

    pub fn describe_undefined(
        &self,
        origin: u32,
        read: Option<&UnwrittenRead>,
        site: u32,
        usage: Usage,
        who: Thread,
    ) -> Finding {
        let [source, used] = [origin, site].map(|site| self.code.trace(site));
        let thread = self.shape.name(who);
        if let Some(carried) = read.and_then(|read| read.carried.as_deref()) {
            let finding = carried.clone().label(Role::Fault, source, "that result is read here");
            return finding.label(Role::Context, used, format!("{thread} {}", usage.deed()));
        }
        let origin = match self.undefined_kind(origin) {
            Kind::WarpMask => Origin::Shuffle,
            Kind::DivisionByZero => Origin::Division,
            _ => Origin::Load {
                in_shared: read.is_some_and(|read| read.space == Space::Shared),
                place: read.and_then(|read| Some((self.memory_at(read.space, read.address)?, read.address))),
                element: self.code.element_size(origin),
            },
        };
        wording::undefined(origin, [source, used], &thread, usage)
    }
}
