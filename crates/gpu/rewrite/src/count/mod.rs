//! The twin that counts what a kernel does.
//!
//! It counts the warps and lanes that enter each run of instructions, and prices each request to global or shared
//! memory. Warps add to one of several copies of the counters, so that they seldom meet on one address.

mod tally;

use rustc_hash::FxHashMap;
use softwarp_findings::Libraries;
use softwarp_profile::fragments::{self, Distance};
use softwarp_profile::instruction::Class;
use softwarp_profile::rules::{self, Memory};
use softwarp_profile::work::Place;
use softwarp_ptx::ast::{Guard, Operand, Statement, names};

pub use tally::Layout;

use crate::access::{AccessShape, Action, CHUNK_BYTES, Space, ThreadAccess};
use crate::body::{Body, Op, Step};
use crate::text::{Text, condition, emit, prefix};
use crate::unit::{CONTEXT, Unit};
use crate::{Result, Source, Survey, support};
use tally::{Meter, TallyTerm};

const SCRATCH: &str = "\
.reg .b64 %sw_address, %sw_extent, %sw_pitch, %sw_x;
.reg .b32 %sw_near, %sw_active, %sw_a, %sw_b;
.reg .pred %sw_leads, %sw_p, %sw_q;";

pub struct Counted {
    pub ptx: String,
    pub layout: Layout,
}

/// A twin that is a `rehearsal` prints nothing, since the original runs after it. It notes whether it writes memory that
/// its table lacks.
pub fn instrument(source: Source, survey: &Survey, threads: u32, rehearsal: bool) -> Result<Counted> {
    let unit = Unit::gather(source)?;
    let mut writer = Writer {
        unit: &unit,
        survey,
        rehearsal,
        text: Text::default(),
        layout: Layout::default(),
        libraries: Libraries::default(),
        priced: FxHashMap::default(),
    };
    for body in unit.bodies.iter() {
        writer.function(body, threads);
    }
    let mut text = Text::default();
    unit.emit_preamble(&mut text);
    emit!(text, ".global .align 1 .b8 softwarp_silence[1];");
    let settings = [("table_offset", 8 * writer.layout.size() as u32)];
    support::emit_routines(&mut text, support::COUNTING, &writer.text.code, &settings);
    Ok(Counted { ptx: text.code + &writer.text.code, layout: writer.layout })
}

/// Requests that cost the same: a base register, the part of the offset that matters, a size and a space.
type Likeness<'a> = (&'a str, i64, u32, Space, rules::Action);

struct Writer<'w, 'a> {
    unit: &'w Unit<'a>,
    survey: &'w Survey,
    rehearsal: bool,
    text: Text,
    layout: Layout,
    libraries: Libraries,
    /// The meters of the current run of instructions.
    priced: FxHashMap<Likeness<'a>, usize>,
}

impl<'a> Writer<'_, 'a> {
    fn function(&mut self, body: &Body<'a>, threads: u32) {
        self.unit.emit_opening(&mut self.text, body, Layout::ARGUMENTS, threads);
        self.text.line(SCRATCH);
        if body.header.is_kernel {
            self.layout.start = body.ops().find_map(|op| Place::among(op.frames(), &mut self.libraries));
            self.choose_copy();
        }
        let mut run = None;
        for step in &body.steps[body.declarations()..] {
            match step {
                Step::Other(statement) => {
                    self.text.line(statement);
                    run = run.filter(|_| !matches!(statement, Statement::Label(_)));
                    self.priced.clear();
                }
                Step::Op(op) => {
                    let counter = *run.get_or_insert_with(|| self.count_lanes(None));
                    self.op(op, counter);
                    // A warp that reaches a barrier in parts leaves it whole.
                    if op.ends_flow() || op.is_collective() {
                        run = None;
                        self.priced.clear();
                    }
                }
            }
        }
        self.text.line("}");
    }

    /// Points the first word of the context at this warp's copy of the counters. See [`Layout::arguments`].
    fn choose_copy(&mut self) {
        let [counters, _] = CONTEXT;
        emit!(
            self.text,
            "mov.u32 %sw_a, %smid; mov.u32 %sw_b, %warpid; and.b32 %sw_b, %sw_b, 3; mad.lo.u32 %sw_a, %sw_a, 4, %sw_b;
            shfl.sync.idx.b32 %sw_a, %sw_a, 0, 31, -1;
            ld.param.v2.u32 {{%sw_b, %sw_near}}, [{}+16]; and.b32 %sw_a, %sw_a, %sw_b;
            mad.wide.u32 {counters}, %sw_a, %sw_near, {counters};",
            crate::unit::LAUNCH
        );
    }

    /// Counts the warps that get here with a lane for which `guard` holds, and those lanes.
    fn count_lanes(&mut self, guard: Option<Guard>) -> usize {
        let word = self.layout.add_words(1);
        self.find_active(guard);
        emit!(
            self.text,
            "mov.u32 %sw_a, %lanemask_le; and.b32 %sw_a, %sw_a, %sw_active; mov.u32 %sw_b, %lanemask_eq;
            setp.eq.u32 %sw_leads, %sw_a, %sw_b; popc.b32 %sw_a, %sw_active; mov.u32 %sw_b, 1;
            mov.b64 %sw_x, {{%sw_b, %sw_a}}; @%sw_leads red.global.add.u64 [{}+{}], %sw_x;",
            CONTEXT[0],
            8 * word
        );
        word
    }

    fn op(&mut self, op: &Op<'a>, run: usize) {
        let instruction = &op.instruction;
        let class = Class::of(instruction.opcode, &instruction.modifiers, instruction.guard.is_some());
        let line = self.layout.line(Place::among(op.frames(), &mut self.libraries));
        let counter = match instruction.guard {
            Some(guard) if class.is_conditional_branch() => {
                self.count_divergence(guard, line);
                run
            }
            Some(guard) if !op.ends_flow() => self.count_lanes(Some(guard)),
            _ => run,
        };
        self.layout.terms.push((line, counter, TallyTerm::Instruction(class)));
        let mut operand_rows = 0;
        for access in op.accesses.iter() {
            self.watch_write(op, access);
            match access.shape {
                AccessShape::Plain => self.access(op, access, line, counter),
                AccessShape::Partial(_) => self.partial_copy(op, access, line),
                AccessShape::Row { lanes } => self.rows(op, access, lanes, line),
                AccessShape::Matrix { .. } => self.matrix(op, access, line),
                AccessShape::Bulk(_) | AccessShape::Tile(_) => self.bulk_copy(op, access, line),
                AccessShape::Described { rows, .. } => operand_rows += rows,
            }
        }
        if operand_rows > 0 {
            // Each warp of the four reads its share of the operands' two chunks a row.
            let bytes = 2 * operand_rows * CHUNK_BYTES / 4;
            self.layout.terms.push((line, counter, TallyTerm::Product { bytes }));
        }
        let results = op.results();
        self.priced.retain(|(base, ..), _| !results.contains(base));
        if self.rehearsal && op.callee() == Some("vprintf") {
            // Without a format it prints nothing, and its result is still set.
            let mut call = instruction.clone();
            if let Some(Operand::List(arguments)) = call.operands.last_mut() {
                arguments[0] = Operand::Name("%sw_x");
            }
            return emit!(self.text, "cvta.global.u64 %sw_x, softwarp_silence; {call}");
        }
        self.unit.emit_op(&mut self.text, op);
    }

    fn count_divergence(&mut self, guard: Guard, line: usize) {
        let word = self.layout.add_words(1);
        self.layout.terms.push((line, word, TallyTerm::Divergence));
        emit!(
            self.text,
            "activemask.b32 %sw_active; vote.sync.uni.pred %sw_p, {}, %sw_active;
            mov.u32 %sw_a, %lanemask_lt; and.b32 %sw_a, %sw_a, %sw_active; setp.eq.and.u32 %sw_p, %sw_a, 0, !%sw_p;
            @%sw_p red.global.add.u64 [{}+{}], 1;",
            guard.predicate,
            CONTEXT[0],
            8 * word
        );
    }

    fn access(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>, line: usize, counter: usize) {
        let action = match access.action {
            Action::Load | Action::CopyFrom => rules::Action::Load,
            Action::Store | Action::CopyTo => rules::Action::Store,
            Action::Atomic => rules::Action::Atomic,
        };
        let size = access.size;
        let guard = op.instruction.guard;
        let memory = match access.space {
            Space::Global => Memory::Global,
            Space::Shared => Memory::Shared,
            Space::Generic => return self.generic_access(op, access, action, line),
            space => return self.layout.terms.push((line, counter, TallyTerm::Private { space, action, size })),
        };
        // Moving a request by whole words turns the banks round, and by whole lines changes nothing.
        let period = if memory == Memory::Shared { rules::WORD_BYTES } else { rules::LINE_BYTES };
        let likeness = (access.base, access.offset.rem_euclid(period as i64), size, access.space, action);
        let known = self.priced.get(&likeness).copied().filter(|_| guard.is_none());
        let meter = known.unwrap_or_else(|| {
            match memory {
                Memory::Global => op.emit_address(&mut self.text, access, "%sw_address", 64),
                Memory::Shared => op.emit_address(&mut self.text, access, "%sw_near", 32),
            }
            self.price(guard, memory, action, size)
        });
        if guard.is_none() {
            self.priced.insert(likeness, meter);
        }
        self.layout.terms.push((line, counter, TallyTerm::Request(meter)));
    }

    /// Sets `%sw_active` to the lanes that are here, and for which the guard holds.
    fn find_active(&mut self, guard: Option<Guard>) {
        emit!(self.text, "activemask.b32 %sw_active;");
        if let Some(guard) = guard {
            emit!(self.text, "vote.sync.ballot.b32 %sw_active, {}, %sw_active;", condition(guard));
        }
    }

    /// Even an argument may lead into another buffer than it points to, as one that counts from 1 does.
    fn watch_write(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>) {
        let is_global = matches!(self.survey.origins.space(access), Space::Global | Space::Generic);
        if self.rehearsal && access.writes() && is_global {
            op.emit_address(&mut self.text, access, "%sw_address", 64);
            emit!(
                self.text,
                "{}call softwarp_note_write, ({}, %sw_address);",
                prefix(op.instruction.guard),
                CONTEXT[1]
            );
        }
    }

    /// Sets `%sw_q` where a comparison and the instruction's guard both hold, and returns it as a guard.
    fn choose(&mut self, op: &Op<'a>, comparison: &str, operands: &str) -> Option<Guard<'static>> {
        match op.instruction.guard {
            Some(guard) => emit!(self.text, "setp.{comparison}.and.u32 %sw_q, {operands}, {};", condition(guard)),
            None => emit!(self.text, "setp.{comparison}.u32 %sw_q, {operands};"),
        }
        Some(Guard { predicate: "%sw_q", negated: false })
    }

    /// The source of a `cp.async`, which some lanes may not read.
    fn partial_copy(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>, line: usize) {
        op.emit_extent(&mut self.text, access, CONTEXT[1]);
        op.emit_address(&mut self.text, access, "%sw_address", 64);
        emit!(self.text, "cvt.u32.u64 %sw_a, %sw_extent;");
        let chosen = self.choose(op, "ne", "%sw_a, 0");
        let counter = self.count_lanes(chosen);
        let meter = self.price(chosen, Memory::Global, rules::Action::Load, access.size);
        self.layout.terms.push((line, counter, TallyTerm::Request(meter)));
    }

    /// A fragment that nothing uses is not loaded, and the survey lacks it.
    fn matrix(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>, line: usize) {
        let Some(fragment) = self.survey.fragments.get(&op.number()) else { return };
        let memory = match self.survey.origins.space(access) {
            Space::Shared => Memory::Shared,
            Space::Global => Memory::Global,
            _ => return,
        };
        let action = if access.writes() { rules::Action::Store } else { rules::Action::Load };
        op.emit_extent(&mut self.text, access, CONTEXT[1]);
        for request in fragments::requests(fragment) {
            op.emit_address(&mut self.text, access, "%sw_address", 64);
            emit!(self.text, "mov.u32 %sw_a, %laneid; mov.u32 %sw_b, 1;");
            self.advance(request.first);
            emit!(self.text, "rem.u32 %sw_b, %sw_a, {};", request.group_size);
            self.advance(request.between_lanes);
            emit!(self.text, "div.u32 %sw_b, %sw_a, {};", request.group_size);
            self.advance(request.between_groups);
            if (memory, access.space) == (Memory::Shared, Space::Generic) {
                emit!(self.text, "cvta.to.shared.u64 %sw_address, %sw_address;");
            }
            emit!(self.text, "cvt.u32.u64 %sw_near, %sw_address;");
            let chosen = self.choose(op, "lt", &format!("%sw_a, {}", request.lanes));
            let counter = self.count_lanes(chosen);
            let meter = self.price(chosen, memory, action, fragments::lane_bytes(fragment));
            self.layout.terms.push((line, counter, TallyTerm::Request(meter)));
        }
        emit!(self.text, "{}bar.warp.sync -1;", prefix(op.instruction.guard));
    }

    /// Moves `%sw_address` through a matrix, `%sw_b` times by a distance.
    fn advance(&mut self, Distance { rows, bytes }: Distance) {
        emit!(
            self.text,
            "mad.lo.u64 %sw_x, %sw_pitch, {rows}, {bytes}; cvt.u64.u32 %sw_extent, %sw_b;
            mad.lo.u64 %sw_address, %sw_x, %sw_extent, %sw_address;"
        );
    }

    /// A bulk copy goes through no lanes, so it counts only the bytes at its global end.
    fn bulk_copy(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>, line: usize) {
        let stores = match access.shape {
            AccessShape::Tile(_) => !access.writes(),
            _ if access.space == Space::Shared => return,
            _ => access.writes(),
        };
        let word = self.layout.add_words(1);
        let end = self.text.skip_unless(op.instruction.guard);
        if stores && !op.has("reduce") {
            // Lanes that ask for the same store make one.
            emit!(
                self.text,
                "activemask.b32 %sw_active; mov.u32 %sw_a, %lanemask_lt; and.b32 %sw_a, %sw_a, %sw_active;"
            );
            for name in op.instruction.operands.iter().flat_map(names) {
                if let Some(bits @ (32 | 64)) = op.width(name) {
                    emit!(self.text, "match.any.sync.b{bits} %sw_b, {name}, %sw_active; and.b32 %sw_a, %sw_a, %sw_b;");
                }
            }
            emit!(self.text, "setp.ne.u32 %sw_p, %sw_a, 0; @%sw_p bra {end};");
        }
        op.emit_extent(&mut self.text, access, CONTEXT[1]);
        emit!(
            self.text,
            "cvt.u32.u64 %sw_a, %sw_extent; div.u32 %sw_a, %sw_a, {CHUNK_BYTES}; mov.u32 %sw_b, 1;
            mov.b64 %sw_x, {{%sw_b, %sw_a}}; red.global.add.u64 [{}+{}], %sw_x;\n{end}:",
            CONTEXT[0],
            8 * word
        );
        let is_linear = matches!(access.shape, AccessShape::Bulk(_)) && !op.has("multicast::cluster");
        self.layout.terms.push((line, word, TallyTerm::BulkCopy { stores, is_linear }));
    }

    /// The first `lanes` lanes each give the address of one row of a tile in shared memory.
    fn rows(&mut self, op: &Op<'a>, rows: &ThreadAccess<'a>, lanes: u32, line: usize) {
        let guard = op.instruction.guard;
        op.emit_shared_address(&mut self.text, rows);
        emit!(self.text, "mov.u32 %sw_a, %laneid;");
        let chosen = self.choose(op, "lt", &format!("%sw_a, {lanes}"));
        let counter = self.count_lanes(chosen);
        let action = if rows.writes() { rules::Action::Store } else { rules::Action::Load };
        let meter = self.price(chosen, Memory::Shared, action, rows.size);
        self.layout.terms.push((line, counter, TallyTerm::Request(meter)));
        // The instruction needs the whole warp together again.
        emit!(self.text, "{}bar.warp.sync -1;", prefix(guard));
    }

    /// The lanes of one instruction may reach different memories.
    fn generic_access(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>, action: rules::Action, line: usize) {
        op.emit_address(&mut self.text, access, "%sw_address", 64);
        let chosen = Some(Guard { predicate: "%sw_q", negated: false });
        for space in [Space::Global, Space::Shared, Space::Local] {
            let is_cluster = space == Space::Shared && self.survey.features.uses_clusters;
            let window = if is_cluster { "shared::cluster" } else { space.name() };
            emit!(self.text, "isspacep.{window} %sw_q, %sw_address;");
            if let Some(guard) = op.instruction.guard {
                emit!(self.text, "setp.eq.and.u32 %sw_p, 0, 0, {}; and.pred %sw_q, %sw_q, %sw_p;", condition(guard));
            }
            let counter = self.count_lanes(chosen);
            let term = match space {
                Space::Global => TallyTerm::Request(self.price(chosen, Memory::Global, action, access.size)),
                Space::Shared => {
                    emit!(self.text, "cvta.to.{window}.u64 %sw_x, %sw_address; cvt.u32.u64 %sw_near, %sw_x;");
                    TallyTerm::Request(self.price(chosen, Memory::Shared, action, access.size))
                }
                _ => TallyTerm::Private { space, action, size: access.size },
            };
            self.layout.terms.push((line, counter, term));
        }
    }

    /// Prices the request at `%sw_address` or `%sw_near`, and returns the number of its meter.
    fn price(&mut self, guard: Option<Guard>, memory: Memory, action: rules::Action, size: u32) -> usize {
        let word = self.layout.add_words(Meter::WORDS);
        let number = self.layout.meters.len();
        self.layout.meters.push(Meter { word, memory, action, size });
        let (function, address) = match (memory, action) {
            (Memory::Global, _) => ("softwarp_global", "%sw_address"),
            (Memory::Shared, rules::Action::Atomic) => ("softwarp_shared_atomic", "%sw_near"),
            (Memory::Shared, _) => ("softwarp_shared", "%sw_near"),
        };
        let [counters, examples] = CONTEXT;
        self.find_active(guard);
        emit!(
            self.text,
            "{{ .reg .b64 %sw_meter, %sw_example;
            add.u64 %sw_meter, {counters}, {}; add.u64 %sw_example, {examples}, {};
            {}call {function}, (%sw_meter, %sw_example, {address}, {size}, {}, %sw_active); }}",
            8 * word,
            8 * Meter::EXAMPLE_WORDS * number,
            prefix(guard),
            action as u32
        );
        number
    }
}
