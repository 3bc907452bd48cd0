//! Gives each load, store and atomic operation its bounds and, where the plan needs one, its probe.

use softwarp_analysis::memory_op::{Action, MemoryOp};
use softwarp_analysis::roots::Reach;
use softwarp_findings::Kind;
use softwarp_ir::{AtomicOp, Emit, Inst, InstData, Kernel, Op, Space, Type};

use super::rewriter::{Bounds, Rewriter};
use crate::site::{AccessSite, SiteKind, Usage};

impl Rewriter<'_> {
    pub(super) fn rewrite_access(&mut self, inst: Inst, op: MemoryOp) {
        let data = &self.original.insts[inst];
        let address = data.args[0];
        let reach = self.provenances.reach(op.access.space, address);
        self.test_use(address, Usage::Address);
        // An exchange only moves its operand, which may well have padding.
        if matches!(op.action, Action::Atomic(op) if !matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange)) {
            self.test_use(data.args[1], Usage::Atomic);
        }

        let access = self.describe(inst, op, reach);
        let site = self.add_site(SiteKind::Access(access));
        self.attach_bounds(inst, site);
        let is_probed = self.needs_probe(&access, reach);
        if is_probed && op.is_probed_first() {
            self.probe_access(site, &access, data);
        }
        self.keep(inst);
        if is_probed && !op.is_probed_first() {
            self.probe_access(site, &access, data);
        }
        let is_used = self.is_used(data);
        let is_watched = access.shared_races || access.global_races;
        if matches!(op.action, Action::Atomic(_)) && is_probed && (access.synchronises || (is_used && is_watched)) {
            let erases = AccessSite {
                shared_races: is_used && access.shared_races,
                global_races: is_used && access.global_races,
                ..access
            };
            self.probe(SiteKind::Observed(erases), &[address], &[]);
        }
    }

    fn is_used(&self, inst: &InstData) -> bool {
        inst.results.iter().any(|result| self.used.contains(result))
    }

    fn checks_races(&self) -> bool {
        let kinds = self.context.plan.kinds;
        kinds.contains(Kind::SharedRace) || kinds.contains(Kind::GlobalRace)
    }

    fn describe(&self, inst: Inst, op: MemoryOp, reach: Reach) -> AccessSite {
        let plan = self.context.plan;
        let data = &self.original.insts[inst];
        let is_race_free = self.func == Kernel::ENTRY && self.context.analysis.race_free.contains(&inst);
        let shared_races = plan.kinds.contains(Kind::SharedRace) && reach.has_shared() && !is_race_free;
        let global_races = plan.kinds.contains(Kind::GlobalRace) && reach.global.meets(plan.written);
        let may_be_plain = !op.is_atomic_in(if reach.has_shared() { Space::Shared } else { Space::Global });
        let loads_shadow = self.context.may_load_undefined(&op, reach);
        let values = match op.action {
            Action::Store => may_be_plain && (shared_races || global_races),
            Action::Atomic(AtomicOp::And | AtomicOp::Or) => loads_shadow,
            Action::Load | Action::Atomic(_) => false,
        };
        let is_kept = reach.has_global() || plan.kinds.contains(Kind::UninitializedRead);
        AccessSite {
            op,
            shared_races,
            global_races,
            footprint: reach.global.meets(plan.contended),
            synchronises: op.is_atomic_in(Space::Global)
                && self.context.analysis.scopes.synchronises
                && self.checks_races(),
            is_work: if op.reads() { op.writes() && !self.is_used(data) } else { !op.is_atomic_in(Space::Global) },
            values,
            stores_shadow: op.action == Action::Store
                && is_kept
                && data.args[1..].iter().any(|&arg| self.is_tainted(arg)),
            loads_shadow,
        }
    }

    fn needs_probe(&self, access: &AccessSite, reach: Reach) -> bool {
        let op = &access.op;
        let is_visible = reach.has_shared() || reach.has_global();
        let defines = op.action == Action::Store
            && self.context.plan.kinds.contains(Kind::UninitializedRead)
            && (is_visible || self.context.shadows_local);
        let has_shadow = access.loads_shadow || access.stores_shadow;
        access.shared_races || access.global_races || access.footprint || has_shadow || defines || access.synchronises
    }

    fn attach_bounds(&mut self, inst: Inst, site: u32) {
        let data = &self.original.insts[inst];
        let Some(access) = data.op.access().filter(|_| self.context.plan.checks_addresses()) else { return };
        let Bounds { start, length } = self.bounds_for(access.space, data.args[0]);
        let checked = &mut self.function.insts[inst];
        checked.args.extend([start, length]);
        if let Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) = &mut checked.op {
            access.bounds = Some(site);
        }
    }

    fn probe_access(&mut self, site: u32, access: &AccessSite, data: &InstData) {
        let values = if access.op.writes() { &data.args[1..=access.op.elements] } else { &[] };
        let mut args = vec![data.args[0]];
        if access.values {
            args.extend(values);
        }
        if access.stores_shadow {
            args.push(self.any_tag(values));
            args.extend(values.iter().map(|&value| self.undefined_bits(value)));
        }
        let mut types = Vec::new();
        if access.loads_shadow {
            types.push(Type::B32);
            types.resize(1 + access.op.elements, access.op.element);
        }
        if let [tag, bits @ ..] = &self.emit(Op::Probe(site), &args, &types)[..] {
            for (&result, &bits) in data.results.iter().zip(bits) {
                self.set_bits(result, bits, *tag);
            }
        }
    }
}
