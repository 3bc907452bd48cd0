//! The instructions that can be at fault, and what the routines for races are told of each.

use softwarp_api_check::Mode;
use softwarp_api_check::libraries::LibraryCode;
use softwarp_findings::Trace;
use softwarp_ptx::ast::Operand;

use super::Writer;
use crate::access::{AccessShape, Action, Space, ThreadAccess};
use crate::body::Op;
use crate::origins::AddressRoot;

/// An instruction, or one of its accesses.
#[derive(Clone, Debug)]
pub struct Site {
    pub trace: Trace,
    /// `None` for a barrier, a warp operation, a division or a branch.
    pub access: Option<AccessSite>,
    pub is_division: bool,
    pub(super) flags: u16,
}

#[derive(Clone, Debug)]
pub struct AccessSite {
    /// `Generic` if it is not known.
    pub space: Space,
    pub mode: Mode,
    pub is_volatile: bool,
    pub alignment: u32,
    pub element: u32,
    /// The variable in shared, local or constant memory that it is traced to, with its size unless that is dynamic.
    pub array: Option<(String, Option<u64>)>,
}

impl<'a> Writer<'_, 'a> {
    /// The instruction's site, or the first of them if it has two accesses.
    pub(super) fn site(&mut self, op: &Op<'a>) -> u32 {
        if let Some(&site) = self.numbers.get(&op.number()) {
            return site;
        }
        let first = self.sites.len() as u32;
        let library = self.unit.library_code(op, self.installed);
        let plain = Site { trace: op.trace(), access: None, is_division: op.divisor().is_some(), flags: 0 };
        for access in &op.accesses {
            let array = match self.survey.origins.root(access) {
                Some(AddressRoot::Array { name, size, .. }) => Some((name.clone(), *size)),
                _ => None,
            };
            let described = AccessSite {
                space: self.survey.origins.space(access),
                mode: Mode::new(access.writes(), self.survey.synchronises(access)),
                is_volatile: access.is_volatile,
                alignment: access.alignment(),
                element: access.element.min(16),
                array,
            };
            self.sites.push(Site { access: Some(described), flags: self.flags(op, access, library), ..plain.clone() });
        }
        if op.accesses.is_empty() {
            self.sites.push(plain);
        }
        self.numbers.insert(op.number(), first);
        first
    }

    pub(super) fn accesses<'o>(&mut self, op: &'o Op<'a>) -> Vec<(u32, &'o ThreadAccess<'a>)> {
        if op.accesses.is_empty() { Vec::new() } else { (self.site(op)..).zip(&op.accesses).collect() }
    }

    /// In the order of `SiteFlag` in `support/races.cuh`.
    fn flags(&self, op: &Op, access: &ThreadAccess, library: Option<LibraryCode>) -> u16 {
        const BULK_LOADS: u16 = 3;
        let survey = self.survey;
        let in_shared = survey.origins.space(access) == Space::Shared;
        let is_seed = survey.habits.is_seed(access);
        let is_excused = match library {
            Some(LibraryCode::Algorithm) => !in_shared && survey.features.can_poll,
            Some(LibraryCode::Tile) => in_shared,
            Some(LibraryCode::MemcpyAsync) | None => false,
        };
        let is_constant =
            |values: &Operand| matches!(values.elements(), [value] if self.constants.value(value).is_some());
        let flags = [
            access.writes(),
            access.is_strong() || is_seed,
            access.is_atomic || is_seed,
            survey.habits.is_polled(&survey.origins, access),
            access.has_block_scope && !in_shared,
            op.is_collective(),
            self.is_hashed(access),
            self.is_hash_exact(access),
            op.operand(1).is_some_and(is_constant),
            is_excused,
            access.is_read_only && library != Some(LibraryCode::Algorithm),
            survey.synchronises(access),
            in_shared,
            in_shared && access.is_in_async_proxy() && library != Some(LibraryCode::MemcpyAsync),
        ];
        let is_bulk_load = access.action == Action::CopyTo && access.shape != AccessShape::Plain;
        let queue = if is_bulk_load { BULK_LOADS } else { op.queue().map_or(0, |queue| queue as u16) };
        flags.iter().rev().fold(queue, |bits, &flag| bits << 1 | u16::from(flag))
    }
}
