//! The twin that checks a kernel.
//!
//! A bad access is recorded and left out. Each site counts its mistakes in [`COUNTS`], and writes a [`Record`] of the
//! first to a log in host memory, where it outlives the context.

mod bounds;
mod defined;
mod interface;
mod layout;
mod lockstep;
mod order;
mod races;
mod sites;
mod state;
mod sync;

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_findings::Libraries;
use softwarp_ptx::ast::Operand;
use softwarp_ptx::isa::Flow;

pub use interface::{
    Arguments, Binding, BlockStorage, COUNTS, MAX_RACE_SITES, MAX_RECORDS, Mistake, PointerArguments, Record, Shadows,
    Stamp, TwinLimit, TwinPlan,
};
pub use layout::{BlockLayout, FLAG_TABLE_BYTES};
pub use sites::{AccessSite, Site};

use crate::access::{AccessShape, Space, ThreadAccess};
use crate::body::{Body, Constants, Op, Step};
use crate::text::{Text, emit};
use crate::unit::{CONTEXT, LAUNCH, Unit};
use crate::{Result, Source, Survey, support};
use interface::Word;
use layout::StampFields;
use lockstep::Lockstep;

/// Marks the start of dynamic shared memory, after which a twin keeps its own.
const DYNAMIC: &str = "softwarp_dynamic";

/// The registers that checks compute in. None keeps its value from one instruction of the original to the next.
const SCRATCH: &str = "\
.reg .b64 %sw_address, %sw_start, %sw_length, %sw_extent, %sw_pitch, %sw_flag, %sw_x, %sw_y, %sw_z, %sw_new;
.reg .b64 %sw_old<6>, %sw_cell<3>;
.reg .b32 %sw_near, %sw_index, %sw_rank, %sw_kept, %sw_a, %sw_b, %sw_c, %sw_d, %sw_high, %sw_mask;
.reg .pred %sw_bad, %sw_p, %sw_q;";

pub struct Checked {
    pub ptx: String,
    pub sites: Vec<Site>,
}

pub fn instrument(source: Source, survey: &Survey, plan: &TwinPlan) -> Result<Checked> {
    let unit = Unit::gather(source)?;
    let mut functions = Text::default();
    let mut sites = Vec::new();
    let mut installed = Libraries::default();
    for body in &unit.bodies {
        let mut writer = Writer {
            unit: &unit,
            body,
            survey,
            plan,
            layout: BlockLayout::new(survey, plan),
            fields: StampFields::new(survey, plan),
            deferred: FxHashMap::default(),
            loaded: FxHashSet::default(),
            lockstep: Lockstep::default(),
            constants: body.constants(),
            tags: FxHashMap::default(),
            numbers: FxHashMap::default(),
            sites: &mut sites,
            installed: &mut installed,
            text: &mut functions,
        };
        writer.function();
    }
    let mut text = Text::default();
    unit.emit_preamble(&mut text);
    emit!(text, ".extern .shared .align 16 .b8 {DYNAMIC}[];");
    emit!(text, ".visible .global .align 8 .u64 {COUNTS}[{}];", Mistake::slot(sites.len() as u32, 0));
    if plan.checks_races() || survey.shared.has_other_reads {
        let flags: Vec<_> = sites.iter().map(|site| site.flags.to_string()).collect();
        emit!(text, ".global .align 2 .u16 softwarp_sites[{}] = {{{}}};", flags.len(), flags.join(", "));
    }
    support::emit_routines(&mut text, support::CHECKING, &functions.code, &state::settings(survey, plan));
    Ok(Checked { ptx: text.code + &functions.code, sites })
}

/// Writes the twin of one function.
struct Writer<'w, 'a> {
    unit: &'w Unit<'a>,
    body: &'w Body<'a>,
    survey: &'w Survey,
    plan: &'w TwinPlan,
    layout: BlockLayout,
    fields: StampFields,
    /// The loads that are stamped where their values are used, by number.
    deferred: FxHashMap<u32, &'w Op<'a>>,
    /// The instructions and results that load a pointer whose bounds are kept.
    loaded: FxHashSet<(u32, usize)>,
    lockstep: Lockstep,
    constants: Constants<'a>,
    /// The number of the tag of each register that may hold an undefined value.
    tags: FxHashMap<&'a str, usize>,
    /// The first site of each instruction that has any, by its place in the text.
    numbers: FxHashMap<u32, u32>,
    sites: &'w mut Vec<Site>,
    installed: &'w mut Libraries,
    text: &'w mut Text,
}

impl<'a> Writer<'_, 'a> {
    fn function(&mut self) {
        let body = self.body;
        // Accesses are numbered first, since a stamp has room for low numbers only.
        for op in body.ops().filter(|op| !op.accesses.is_empty()) {
            _ = self.site(op);
        }
        self.unit.emit_opening(self.text, body, Word::count(self.survey.pointers.len()), self.plan.threads);
        self.text.line(SCRATCH);
        self.start_bounds();
        if self.in_kernel() {
            self.start_state();
            self.start_time();
            self.start_deferred_reads();
            self.start_barriers();
            self.start_lockstep();
        }
        self.start_tags();

        let is_straight = |step: &Step| step.as_op().is_some_and(|op| !op.ends_flow() && !op.is_collective());
        for steps in body.steps[body.declarations()..].chunk_by(|a, b| is_straight(a) && is_straight(b)) {
            match steps {
                [Step::Other(statement)] => self.text.line(statement),
                _ => self.straight_line(&Vec::from_iter(steps.iter().filter_map(Step::as_op))),
            }
        }
        self.leave();
        self.text.line("}");
    }

    fn in_kernel(&self) -> bool {
        self.body.header.is_kernel
    }

    /// The checks that come before an instruction's guard is looked at.
    fn reach(&mut self, op: &Op<'a>) {
        self.check_branch(op);
        self.stamp_used_reads(op, false);
        self.part_lanes(op);
    }

    /// An instruction whose accesses are in bounds, with its other checks. Its guard is left to the caller.
    fn unguarded(&mut self, op: &Op<'a>) {
        self.stamp_used_reads(op, true);
        self.check_uses(op);
        self.join_lanes(op);
        for (site, access) in self.accesses(op) {
            self.shadow(op, site, access);
        }
        self.order_before(op);
        if op.flow() == Flow::Leave {
            self.leave();
        }
        if op.is_collective() && !op.accesses.is_empty() {
            // The checks may have split the warp.
            emit!(self.text, "bar.warp.sync -1;");
        }
        if self.is_checked_collective(op) {
            self.collective(op);
        } else {
            self.pass_tags(op);
            match op.instruction.operands[..] {
                [Operand::Name(target), Operand::Name("%dynamic_smem_size")] if self.in_kernel() => {
                    emit!(self.text, "mov.u32 {target}, {};", self.plan.dynamic_shared);
                }
                _ => self.unit.emit_op(self.text, op),
            }
        }
        self.order_after(op);
    }

    /// An instruction whose accesses are in bounds, with its other checks.
    fn op(&mut self, op: &Op<'a>) {
        self.reach(op);
        let guard = op.instruction.guard.filter(|_| self.has_checks(op));
        let end = self.text.skip_unless(guard);
        self.unguarded(op);
        if guard.is_some() {
            emit!(self.text, "{end}:");
        }
        self.gather_lanes(op);
        self.keep_bounds(op);
    }

    /// Whether [`Self::unguarded`] adds anything to the instruction.
    fn has_checks(&self, op: &Op<'a>) -> bool {
        let is_shadowed =
            |access| self.has_tags(access) || self.is_stamped(access) || self.shadows_of(access).is_some();
        op.accesses.iter().any(is_shadowed)
            || self.touches_tags(op)
            || self.is_checked_collective(op)
            || self.changes_order(op)
            || self.uses_deferred_reads(op)
            || (op.flow() == Flow::Leave && self.has_slot())
            || op.operand(1) == Some(&Operand::Name("%dynamic_smem_size"))
    }

    fn shadow(&mut self, op: &Op<'a>, site: u32, access: &ThreadAccess<'a>) {
        if let AccessShape::Described { rows, transposed } = access.shape {
            let index = site - self.site(op);
            return self.product_operand(site, access, rows, transposed, index);
        }
        if !self.has_tags(access) && !self.is_stamped(access) && self.shadows_of(access).is_none() {
            return;
        }
        let end = self.text.new_label();
        match access.shape {
            AccessShape::Row { lanes } if lanes < 32 => {
                emit!(self.text, "mov.u32 %sw_a, %laneid; setp.ge.u32 %sw_p, %sw_a, {lanes}; @%sw_p bra {end};");
            }
            AccessShape::Partial(_) => {
                op.emit_extent(self.text, access, "");
                emit!(self.text, "setp.ne.u64 %sw_p, %sw_extent, {}; @%sw_p bra {end};", access.size);
            }
            _ => {}
        }
        if self.has_tags(access) {
            self.memory_tags(op, site, access);
        } else if let Some((pointer, shadows)) = self.shadows_of(access) {
            self.global_bitmaps(op, site, access, pointer, shadows);
        }
        self.stamp(op, site, access);
        if matches!(access.shape, AccessShape::Row { .. } | AccessShape::Partial(_)) {
            emit!(self.text, "{end}:");
        }
    }

    fn has_tags(&self, access: &ThreadAccess) -> bool {
        let in_shared = self.plan.shared_definedness && self.survey.origins.space(access) == Space::Shared;
        self.in_kernel()
            && (in_shared || self.frame_of(access).is_some())
            && (access.shape == AccessShape::Plain || (access.is_small() && access.writes()))
    }

    /// The pointer that an access is traced to, and what the launch says of it.
    fn binding(&self, access: &ThreadAccess) -> Option<(usize, Binding)> {
        let pointer = self.survey.position(self.survey.origins.root(access)?)?;
        Some((pointer, *self.plan.pointers.get(pointer)?))
    }

    fn shadows_of(&self, access: &ThreadAccess) -> Option<(usize, Shadows)> {
        match self.binding(access)? {
            (pointer, Binding::Buffer(shadows)) if shadows != Shadows::default() => Some((pointer, shadows)),
            _ => None,
        }
    }

    fn load_word(&mut self, target: &str, word: Word) {
        emit!(self.text, "ld.param.u64 {target}, [{LAUNCH}+{}];", 8 * word.index());
    }

    /// Records a mistake where `guard` holds, with the values that its class has: up to three of 64 bits, and one of 32.
    fn report(&mut self, guard: &str, site: u32, class: u32, values: &[&str]) {
        let [launch, table] = CONTEXT;
        let slot = Mistake::slot(site, class);
        let values = Vec::from_iter(values.iter().copied().chain(["0"; 4]).take(4)).join(", ");
        emit!(self.text, "{guard} call softwarp_report, ({launch}, {table}, {slot}, {values});");
    }
}
