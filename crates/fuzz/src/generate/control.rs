//! Branches, loops, jumps out of them, irreducible tangles and early exits.

use super::{Generator, Scope, Together};
use crate::kind::WORD;

/// No loop runs its body more often.
pub const MAX_TRIPS: u32 = 6;

impl Scope {
    /// The scope after threads have gone their own ways. They may still jump to where they could before, unless that
    /// would take them past something at which others wait for them.
    fn divergent(&self) -> Self {
        let targets = if self.together == Together::Unknown { self.targets.clone() } else { Vec::new() };
        Self { together: Together::Unknown, targets, ..self.clone() }
    }

    pub(super) fn with_lanes(&self, members: String) -> Self {
        Self { together: Together::Lanes(members), targets: Vec::new(), ..self.clone() }
    }
}

impl Generator {
    /// A condition on which the threads of this scope may branch without leaving it.
    fn branch_condition(&mut self, scope: &Scope) -> String {
        if scope.together == Together::Unknown { self.condition(scope) } else { self.uniform_condition(scope) }
    }

    /// The scope for a construct: the same one, in which its branches will be uniform, or a divergent one.
    fn enter(&mut self, scope: &Scope) -> Scope {
        self.budget -= 1;
        if self.random.one_in(3) { scope.clone() } else { scope.divergent() }
    }

    pub(super) fn branch(&mut self, scope: &Scope) {
        let inner = self.enter(scope);
        let mut condition = self.branch_condition(&inner);
        let mut arms = [inner.clone(), inner];
        if let Some(members) = scope.members().filter(|_| self.random.one_in(3)) {
            condition = self.condition(scope);
            arms = self.ballot(&condition, &members).map(|lanes| scope.with_lanes(lanes));
        }
        let otherwise = self.name("else");
        let end = self.name("end");
        emit!(self, "@!{condition} bra {otherwise};");
        if self.random.one_in(4) {
            // A short circuit, which gives the second arm two predecessors.
            arms = [scope.divergent(), scope.divergent()];
            emit!(self, "@{} bra {otherwise};", self.condition(scope));
        }
        arms[0].targets.push(end.clone());
        self.body(&arms[0]);
        emit!(self, "bra {end};");
        emit!(self, "{otherwise}:");
        if self.random.one_in(2) {
            self.body(&arms[1]);
        }
        emit!(self, "{end}:");
    }

    pub(super) fn repeat(&mut self, scope: &Scope) {
        let mut inner = self.enter(scope);
        let head = self.name("head");
        let next = self.name("next");
        let end = self.name("end");
        let voters = scope.members().filter(|_| self.random.one_in(5));
        let varies = (inner.together == Together::Unknown && !self.random.one_in(3)) || voters.is_some();
        let (start, step, limit) = if varies { self.varying_bounds(scope) } else { self.uniform_bounds() };
        let counter = self.word("mov.u32", &start);
        let members = voters.map(|members| self.word("mov.b32", members));
        match &members {
            Some(members) => inner = scope.with_lanes(members.clone()),
            None if start == "0" => inner.counters.push(counter.clone()),
            None => {}
        }
        inner.targets.extend([next.clone(), end.clone()]);

        let test_first = members.is_some() || self.random.one_in(2);
        emit!(self, "{head}:");
        if test_first {
            let proceed = self.compute("pred", "setp.lt.s32", format_args!("{counter}, {limit}"));
            if let Some(members) = &members {
                let [staying, _] = self.ballot(&proceed, members);
                emit!(self, "mov.b32 {members}, {staying};");
            }
            emit!(self, "@!{proceed} bra {end};");
        }
        self.body(&inner);
        emit!(self, "{next}:");
        emit!(self, "add.s32 {counter}, {counter}, {step};");
        if test_first {
            emit!(self, "bra {head};");
        } else {
            emit!(self, "setp.lt.s32 %q0, {counter}, {limit}; @%q0 bra {head};");
        }
        emit!(self, "{end}:");
        // Within the loop the counter may be uniform, but threads leave with different values.
        self.optional(|generator| emit!(generator, "mov.b32 {}, {counter};", generator.destination(WORD)));
    }

    /// A loop's start, step and limit.
    fn uniform_bounds(&mut self) -> (String, u32, String) {
        let limit = match self.random.below(3) {
            0 => self.random.between(1, MAX_TRIPS).to_string(),
            1 => self.word("shr.u32", "%small, 1"),
            _ => self.word("add.u32", "%block, 1"),
        };
        ("0".into(), 1, limit)
    }

    fn varying_bounds(&mut self, scope: &Scope) -> (String, u32, String) {
        if self.random.one_in(2) {
            return ("0".into(), 1, self.index_below(scope, MAX_TRIPS + 1).register);
        }
        let start = self.index(scope);
        let step = start.max + 1;
        (start.register, step, self.random.below(4 * step).to_string())
    }

    /// Blocks that jump to each other at random until their fuel runs out, entered at more than one place.
    pub(super) fn tangle(&mut self, scope: &Scope) {
        let mut inner = self.enter(scope);
        let labels: Vec<String> = (0..self.random.between(2, 3)).map(|_| self.name("knot")).collect();
        let end = self.name("end");
        let fuel = self.word("mov.u32", MAX_TRIPS);
        inner.targets.extend(labels.iter().chain([&end]).cloned());
        if inner.together == Together::Unknown && self.random.one_in(3) {
            let table = self.name("table");
            let index = self.index_below(scope, labels.len() as u32).register;
            emit!(self, "{table}: .branchtargets {};", labels.join(", "));
            emit!(self, "brx.idx {index}, {table};");
        } else {
            emit!(self, "@{} bra {};", self.branch_condition(&inner), labels[1]);
        }
        inner.counters.push(fuel.clone());
        for label in &labels {
            emit!(self, "{label}:");
            emit!(self, "setp.eq.u32 %q0, {fuel}, 0; @%q0 bra {end}; sub.u32 {fuel}, {fuel}, 1;");
            self.body(&inner);
            emit!(self, "@{} bra {};", self.branch_condition(&inner), self.random.pick(&labels));
        }
        emit!(self, "{end}:");
        self.optional(|generator| generator.add_to_sum(&fuel, WORD));
    }

    pub(super) fn jump(&mut self, scope: &Scope) {
        emit!(self, "@{} bra {};", self.branch_condition(scope), self.random.pick(&scope.targets));
    }

    pub(super) fn exit(&mut self, scope: &Scope) {
        let stay = self.name("stay");
        emit!(self, "@{} bra {stay};", self.condition(scope));
        if self.random.one_in(2) {
            self.optional(Self::store_variables);
        }
        emit!(self, "{};", self.random.pick(&["exit", "ret"]));
        emit!(self, "{stay}:");
    }
}
