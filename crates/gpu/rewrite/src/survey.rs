//! What a kernel does, as far as it decides which twin suits a launch.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use softwarp_api_check::Mode;
use softwarp_findings::Trace;
use softwarp_ptx::Module;
use softwarp_ptx::ast::{Operand, StateSpace, Statement, names};
use softwarp_ptx::isa::{self, Effect, Synchronization};

use crate::Result;
use crate::access::{Access, Action, Space};
use crate::body::{Body, Op, Step};
use crate::provenance::{Provenance, Root};
use crate::unit::{Source, Unit};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The offset and the size of each parameter.
    pub parameters: Vec<(u32, u32)>,
    /// The global and constant variables that it names.
    pub variables: Vec<Variable>,
    /// The module's other global variables, if it could write them through a pointer that it reads from memory.
    pub reachable_variables: Vec<String>,
    /// What its accesses to global memory are traced to.
    pub pointers: Vec<Pointer>,
    pub shared: SharedUse,
    pub features: Features,
    /// The instructions with accesses to memory that a checking twin does not check.
    pub unchecked: BTreeSet<String>,
    /// Those with accesses that a counting twin does not count.
    pub uncounted: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub is_constant: bool,
    pub has_initializer: bool,
}

#[derive(Clone, Debug)]
pub struct Pointer {
    pub source: PointerSource,
    /// The first instruction that uses it in each [`Mode`].
    pub uses: [Option<Trace>; 4],
    /// The size of its smallest access.
    pub granule: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PointerSource {
    /// Unless it is `certain`, the parameter may be a size that is added to some other pointer.
    Parameter {
        offset: u32,
        certain: bool,
    },
    Variable(String),
}

#[derive(Clone, Debug, Default)]
pub struct SharedUse {
    /// The size of the smallest access, if there is any.
    pub granule: Option<u32>,
    /// The largest alignment of a variable.
    pub alignment: u32,
    pub has_unseen_writes: bool,
    pub has_copies: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// Some access to global memory has no known root.
    pub has_untraced_accesses: bool,
    /// It may write global memory that no [`Pointer`] accounts for.
    pub has_unseen_writes: bool,
    /// It orders threads in a way that race checks do not follow: named barriers, `mbarrier`, clusters.
    pub has_unseen_order: bool,
    pub has_fences: bool,
    /// It has several barriers, each of which the whole block must reach together.
    pub can_diverge: bool,
    /// It may wait for another thread, block or kernel, or for the host.
    pub can_poll: bool,
    /// It changes something that cannot be put back: the heap, or a surface.
    pub is_irreversible: bool,
    pub waits_for_earlier_kernel: bool,
    pub lets_later_kernel_start: bool,
    /// How many accesses the kernel's own body has.
    pub accesses: usize,
}

impl Pointer {
    pub fn has(&self, mode: Mode) -> bool {
        self.uses[mode as usize].is_some()
    }

    pub fn writes(&self) -> bool {
        self.has(Mode::Write) || self.has(Mode::AtomicWrite)
    }
}

impl Survey {
    /// Names instructions in a sentence: "`a`, `b`".
    pub fn list(names: &BTreeSet<String>) -> String {
        names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    }

    pub fn of(module: &Module, kernel: &str) -> Result<Self> {
        Ok(Self::of_unit(&Unit::gather(Source { module, kernel, addresses: &[] })?))
    }

    pub(crate) fn of_unit(unit: &Unit) -> Self {
        let mut survey = Self { parameters: unit.parameters(), ..Self::default() };
        for variable in unit.variables.iter().chain(unit.bodies.iter().flat_map(|body| &body.variables)) {
            match variable.space {
                StateSpace::Global | StateSpace::Const => survey.variables.push(Variable {
                    name: variable.name.to_owned(),
                    is_constant: variable.space == StateSpace::Const,
                    has_initializer: variable.initializer.is_some(),
                }),
                StateSpace::Shared => survey.shared.alignment = survey.shared.alignment.max(variable.alignment()),
                _ => {}
            }
        }
        for body in &unit.bodies {
            let provenance = Provenance::of(unit, body);
            for op in body.ops() {
                survey.note_op(op, body.header.is_kernel);
                for access in op.accesses.iter() {
                    survey.note_access(op, access, &provenance, body);
                }
            }
            survey.features.can_poll |= polls(body);
        }
        if survey.features.has_unseen_writes {
            survey.reachable_variables = unit.other_globals.iter().map(|&name| name.to_owned()).collect();
        }
        let mut barriers = unit.ops().filter(|op| op.is_barrier());
        survey.features.can_diverge = !survey.features.has_unseen_order
            && barriers.clone().count() > 1
            && barriers.all(|op| op.is("bar") || op.has("aligned"));
        survey
    }

    /// The position in [`Self::pointers`] of a root in global memory.
    pub(crate) fn position(&self, root: Root) -> Option<usize> {
        self.pointers.iter().position(|pointer| match (&pointer.source, root) {
            (PointerSource::Parameter { offset, .. }, Root::Parameter(wanted)) => *offset == wanted,
            (PointerSource::Variable(name), Root::Global(wanted)) => name == wanted,
            _ => false,
        })
    }

    fn note_op(&mut self, op: &Op, in_kernel: bool) {
        let features = &mut self.features;
        let form = op.described().map(|decoded| decoded.form);
        let mut spaces = op.instruction.modifiers.iter().filter_map(|modifier| isa::Space::named(modifier));
        let is_remote =
            form.is_some_and(|form| form.maps_remote_address) || spaces.any(|space| space == isa::Space::Cluster);
        let orders = op.orders_threads() || form.is_some_and(|form| form.is_asynchronous);
        features.has_unseen_order |= (op.is_barrier() && !op.is_block_barrier())
            || (orders && !in_kernel)
            || op.has_effect(Effect::Mbarrier)
            || form.is_some_and(|form| form.is_bulk)
            || is_remote;
        features.has_fences |= op.is_fence();
        features.waits_for_earlier_kernel |= op.synchronization() == Synchronization::AwaitsPrerequisites;
        features.lets_later_kernel_start |= op.synchronization() == Synchronization::LaunchesDependents;
        features.is_irreversible |= op.has_effect(Effect::Surface) || matches!(op.callee(), Some("malloc" | "free"));

        // Whether it writes memory in one of these spaces behind a twin's back.
        let writes = |spaces: [isa::Space; 2]| {
            let mut writes =
                op.unmodelled.iter().filter(|access| matches!(access.effect, Effect::Write | Effect::Update));
            op.has_unknown_effects() || writes.any(|access| spaces.contains(&access.space))
        };
        features.has_unseen_writes |=
            writes([isa::Space::Global, isa::Space::Generic]) || op.has_effect(Effect::Surface);
        self.shared.has_unseen_writes |= writes([isa::Space::Shared, isa::Space::Generic])
            || op.rows.is_some_and(|(rows, _)| rows.writes())
            || op.has_effect(Effect::Mbarrier)
            || is_remote;

        let is_uncounted = op.has_unknown_effects() || !op.unmodelled.is_empty();
        if is_uncounted {
            self.uncounted.insert(op.name());
        }
        if is_uncounted || op.rows.is_some() {
            self.unchecked.insert(op.name());
        }
    }

    fn note_access(&mut self, op: &Op, access: &Access, provenance: &Provenance, body: &Body) {
        let in_kernel = body.header.is_kernel;
        self.features.accesses += usize::from(in_kernel);
        let space = provenance.space(access);
        self.shared.has_unseen_writes |=
            access.writes() && (space == Space::Generic || (space == Space::Shared && !in_kernel));
        let root = provenance.root(access);
        let source = match (root, space) {
            (Some(Root::Parameter(offset)), _) => {
                PointerSource::Parameter { offset, certain: provenance.is_pointer(offset) }
            }
            (Some(Root::Global(name)), _) => PointerSource::Variable(name.to_owned()),
            (_, Space::Shared) => {
                self.shared.granule = Some(self.shared.granule.unwrap_or(u32::MAX).min(access.element));
                self.shared.has_copies |= access.action == Action::CopyTo;
                return;
            }
            (_, Space::Local | Space::Const) => return,
            (_, Space::Global | Space::Generic) => {
                self.features.has_untraced_accesses = true;
                self.features.has_unseen_writes |= access.writes();
                return;
            }
        };
        let position = root.and_then(|root| self.position(root)).unwrap_or_else(|| {
            self.pointers.push(Pointer { source, uses: Default::default(), granule: access.size });
            self.pointers.len() - 1
        });
        let pointer = &mut self.pointers[position];
        pointer.granule = pointer.granule.min(access.size);
        pointer.uses[access.mode(false) as usize].get_or_insert_with(|| op.trace());
    }
}

/// Whether a value that another thread may change is read between a label and a branch back to it, or anywhere in a
/// function, which may be called in a loop.
fn polls(body: &Body) -> bool {
    let used: FxHashSet<_> = body.ops().flat_map(|op| op.sources().iter().flat_map(names)).collect();
    let can_poll = |op: &Op| {
        op.accesses.iter().any(|access| access.can_poll() && matches!(access.space, Space::Global | Space::Generic))
            && op.results().iter().any(|result| used.contains(result))
    };
    if !body.header.is_kernel {
        return body.ops().any(can_poll);
    }
    let mut labels = Vec::new();
    let mut labels_before_poll = 0;
    body.steps.iter().any(|step| {
        match step {
            Step::Other(Statement::Label(label)) => labels.push(*label),
            Step::Op(op) if can_poll(op) => labels_before_poll = labels.len(),
            Step::Op(op) if op.is("bra") => {
                return op
                    .operand(0)
                    .and_then(Operand::as_name)
                    .is_some_and(|to| labels[..labels_before_poll].contains(&to));
            }
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The survey of a kernel whose parameters are in `%rd0` to `%rd2`.
    fn survey(code: &str) -> Result<Survey> {
        let text = format!(
            ".version 8.0 .target sm_90 .address_size 64
            .entry k(.param .u64 a, .param .u64 b, .param .u64 c) {{
                .reg .b64 %rd<9>; .reg .b32 %r<4>; .reg .pred %p;
                ld.param.u64 %rd0, [a]; ld.param.u64 %rd1, [b]; ld.param.u64 %rd2, [c];
                cvta.to.global.u64 %rd3, %rd0; cvta.to.global.u64 %rd4, %rd1;
                {code}
            }}"
        );
        Survey::of(&Module::index(text)?, "k")
    }

    #[test]
    fn a_store_is_traced_only_where_there_is_no_doubt() {
        let second = Some(PointerSource::Parameter { offset: 8, certain: true });
        for (address, wanted) in [
            ("add.s64 %rd5, %rd2, %rd4;", second.clone()),
            ("mov.u64 %rd5, %rd4; again: add.s64 %rd5, %rd5, 4; @%p bra again;", second),
            ("add.s64 %rd5, %rd2, 4;", Some(PointerSource::Parameter { offset: 16, certain: false })),
            ("selp.b64 %rd5, %rd3, %rd4, %p;", None),
            ("sub.s64 %rd6, %rd4, %rd3; add.s64 %rd5, %rd3, %rd6;", None),
            ("mov.u64 %rd5, %rd4; @%p mov.u64 %rd5, %clock64;", None),
        ] {
            let survey = survey(&format!("{address} st.global.u32 [%rd5], 0;")).unwrap();
            assert_eq!(survey.features.has_unseen_writes, wanted.is_none(), "{address}");
            assert_eq!(survey.pointers.first().map(|pointer| pointer.source.clone()), wanted, "{address}");
        }
    }

    #[test]
    fn only_a_loop_that_uses_what_it_reads_polls() {
        let polls = |code| survey(code).unwrap().features.can_poll;
        assert!(polls("again: ld.volatile.global.u32 %r0, [%rd3]; setp.eq.u32 %p, %r0, 0; @%p bra again;"));
        assert!(!polls("again: atom.global.add.u32 %r0, [%rd3], 1; @%p bra again;"));
        assert!(!polls("atom.global.add.u32 %r0, [%rd3], 1; setp.eq.u32 %p, %r0, 0; @%p bra end; end: ret;"));
    }

    #[test]
    fn effects_that_twins_do_not_follow_are_named() {
        let survey = survey(
            "ld.global.u32 %r0, [%rd3]; prefetch.global.L2 [%rd3]; cp.async.ca.shared.global [%r0], [%rd3], 4;
            ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r0]; ld.shared::cluster.u32 %r0, [%r1];
            wmma.load.c.sync.aligned.row.m8n8k32.global.s32 {%r0, %r1}, [%rd3];",
        );
        let survey = survey.unwrap();
        assert_eq!(Survey::list(&survey.unchecked), "`ld.shared::cluster`, `ldmatrix`, `wmma.load`");
        assert_eq!(Survey::list(&survey.uncounted), "`ld.shared::cluster`, `wmma.load`");
        assert!(!survey.features.has_unseen_writes);
    }

    #[test]
    fn an_instruction_that_the_table_lacks_may_write_anything() {
        let survey = survey("st.global.tomorrow.u32 [%rd3], %r0;").unwrap();
        assert_eq!(Survey::list(&survey.unchecked), "`st.global.tomorrow.u32`");
        assert!(survey.features.has_unseen_writes && survey.shared.has_unseen_writes);
    }

    #[test]
    fn an_indirect_call_is_refused() {
        assert_eq!(survey("call %rd2, (), prototype;").unwrap_err(), crate::Error::Uses("function pointers"));
    }
}
