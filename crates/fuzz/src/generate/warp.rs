//! Shuffles, votes, matches and reductions, with full and partial masks, and barriers that reduce.

use super::{Generator, Scope, Together};
use crate::kind::{ValueKind, WORD};

impl Scope {
    /// The mask of the lanes that are sure to be together here.
    pub(super) fn members(&self) -> Option<String> {
        match &self.together {
            Together::Block => Some("0xffffffff".into()),
            Together::Lanes(members) => Some(members.clone()),
            Together::Unknown => None,
        }
    }
}

impl Generator {
    /// The members for which a condition holds, and the others.
    pub(super) fn ballot(&mut self, condition: &str, members: &str) -> [String; 2] {
        let votes = self.word("vote.sync.ballot.b32", format_args!("{condition}, {members}"));
        let holds = self.word("and.b32", format_args!("{votes}, {members}"));
        let others = self.word("xor.b32", format_args!("{holds}, {members}"));
        [holds, others]
    }

    /// Divides the lanes into groups that run the same instructions with different masks.
    pub(super) fn split_warp(&mut self, scope: &Scope) {
        let Some(members) = scope.members() else { return };
        self.budget -= 1;
        let group = if self.random.one_in(2) {
            let condition = self.condition(scope);
            let [holds, others] = self.ballot(&condition, &members);
            self.word("selp.b32", format_args!("{holds}, {others}, {condition}"))
        } else {
            let size = self.random.pick(&[2, 8, 16]);
            emit!(self, "and.b32 %t0, %lane, {}; shl.b32 %t0, {}, %t0;", 32 - size, (1 << size) - 1);
            self.word("and.b32", format_args!("%t0, {members}"))
        };
        self.body(&scope.with_lanes(group));
    }

    pub(super) fn warp_operation(&mut self, scope: &Scope) {
        let Some(members) = scope.members() else { return };
        let word = self.source(WORD);
        let result = self.destination(WORD);
        match self.random.below(10) {
            0 => {
                let mode = self.random.pick(&["all", "any", "uni"]);
                let condition = self.condition(scope);
                emit!(
                    self,
                    "vote.sync.{mode}.pred {}, {condition}, {members};",
                    self.destination(ValueKind::Predicate)
                );
            }
            1 => {
                let condition = self.condition(scope);
                emit!(self, "mov.b32 {result}, {};", self.ballot(&condition, &members)[0]);
            }
            2 => {
                let index = self.index_below(scope, 5).register;
                if self.random.one_in(2) {
                    emit!(self, "match.any.sync.b32 {result}, {index}, {members};");
                } else {
                    emit!(
                        self,
                        "match.all.sync.b32 %t0|{}, {index}, {members};",
                        self.destination(ValueKind::Predicate)
                    );
                }
            }
            3 => {
                let op = self.random.pick(&["add.s32", "min.s32", "max.u32", "and.b32", "or.b32", "xor.b32"]);
                emit!(self, "redux.sync.{op} {result}, {word}, {members};");
            }
            4 => emit!(self, "bar.warp.sync {members};"),
            _ => self.shuffle(scope, &members, &word, &result),
        }
    }

    fn shuffle(&mut self, scope: &Scope, members: &str, word: &str, result: &str) {
        let mode = self.random.pick(&["up", "down", "bfly", "idx"]);
        let width = self.random.pick(&[32, 32, 32, 16, 4]);
        let control = (32 - width) << 8 | if mode == "up" { 0 } else { 31 };
        let lane = match self.random.below(3) {
            0 => self.index(scope).register,
            _ => self.random.pick(&[0, 1, 2, 5, 16, 31]).to_string(),
        };
        let in_range =
            if self.random.one_in(3) { format!("|{}", self.destination(ValueKind::Predicate)) } else { String::new() };
        if scope.together == Together::Block && !self.exits && self.threads().is_multiple_of(32) {
            emit!(self, "shfl.sync.{mode}.b32 {result}{in_range}, {word}, {lane}, {control}, {members};");
            return;
        }

        // What comes from a lane that does not take part is undefined, so work out the source and discard that.
        let always = self.compute("pred", "setp.lt.u32", "%lane, 32");
        let [present, _] = self.ballot(&always, members);
        let distance = self.word("and.b32", format_args!("{lane}, {}", if mode == "idx" { width - 1 } else { 31 }));
        let source = match mode {
            "up" => self.word("sub.s32", format_args!("%lane, {distance}")),
            "down" => self.word("add.s32", format_args!("%lane, {distance}")),
            "bfly" => self.word("xor.b32", format_args!("%lane, {distance}")),
            _ => self.word("lop3.b32", format_args!("%lane, {}, {distance}, 0xea", 32 - width)),
        };
        let value = self.register("b32");
        emit!(self, "shfl.sync.{mode}.b32 {value}{in_range}, {word}, {lane}, {control}, {members};");
        emit!(self, "shr.u32 %t0, {present}, {source}; and.b32 %t0, %t0, 1; setp.ne.u32 %q0, %t0, 0;");
        emit!(self, "selp.b32 {result}, {value}, {result}, %q0;");
    }

    pub(super) fn reducing_barrier(&mut self, scope: &Scope) {
        let condition = self.condition(scope);
        match self.random.pick(&["popc", "and", "or"]) {
            "popc" => emit!(self, "bar.red.popc.u32 {}, 0, {condition};", self.destination(WORD)),
            op => emit!(self, "bar.red.{op}.pred {}, 0, {condition};", self.destination(ValueKind::Predicate)),
        }
    }
}
