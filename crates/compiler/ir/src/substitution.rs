//! Replaces values by others throughout a function.

use crate::{Entity, Function, Value};

/// Replacements that have been decided. One may lead to another, but never in a circle.
#[derive(Default)]
pub struct Substitution {
    replacements: Vec<Option<Value>>,
}

impl Substitution {
    pub fn replace(&mut self, old: Value, new: Value) {
        if self.replacements.len() <= old.index() {
            self.replacements.resize(old.index() + 1, None);
        }
        let new = self.resolve(new);
        self.replacements[old.index()] = (new != old).then_some(new);
    }

    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty()
    }

    /// What stands for `value` in the end.
    pub fn resolve(&mut self, mut value: Value) -> Value {
        while let Some(next) = self.next(value) {
            // Skipping a step keeps long chains from being walked again and again.
            let after = self.next(next).unwrap_or(next);
            self.replacements[value.index()] = Some(after);
            value = after;
        }
        value
    }

    pub fn apply(&mut self, function: &mut Function) {
        if self.is_empty() {
            return;
        }
        for block in function.blocks.values_mut() {
            for &inst in &block.insts {
                for arg in function.insts[inst].args.iter_mut() {
                    *arg = self.resolve(*arg);
                }
            }
            for value in block.terminator.uses_mut() {
                *value = self.resolve(*value);
            }
        }
    }

    fn next(&self, value: Value) -> Option<Value> {
        self.replacements.get(value.index()).copied().flatten()
    }
}
