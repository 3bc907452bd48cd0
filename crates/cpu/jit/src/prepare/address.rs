//! Takes each address apart into a sum of scaled terms.
//!
//! PTX computes a 32-bit index, widens it, scales it and adds a pointer. Lanes with neighbouring indices have
//! neighbouring addresses only if the index does not wrap between them, which the widened value cannot show. With
//! the narrow index at hand, the access tests for that itself, with one scalar comparison.

use rustc_hash::FxHashMap;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::{BinaryOp, Conversion, EntityVec, Function, Inst, Op, Type, Value, eval};

use super::{Definitions, Dependence, dependences};

const MAX_DEPTH: usize = 10;
const MAX_TERMS: usize = 6;

/// `offset` plus the sum of the terms, in the arithmetic of the address's type.
#[derive(Clone, Debug, Default)]
pub struct AddressForm {
    pub terms: Vec<Term>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub scale: i64,
    /// How a 32-bit term of a 64-bit address is widened.
    pub extend: Option<Conversion>,
}

impl AddressForm {
    /// One lane's address, given its values of the terms.
    pub fn evaluate(&self, ty: Type, values: impl Iterator<Item = u64>) -> u64 {
        let sum = self.terms.iter().zip(values).fold(self.offset as u64, |sum, (term, value)| {
            let wide = term.extend.map_or(value, |extend| eval::convert(extend, Type::B32, ty, value));
            sum.wrapping_add(wide.wrapping_mul(term.scale as u64))
        });
        sum & ty.mask()
    }
}

pub fn decompose_addresses(function: &mut Function, cfg: &Cfg) -> FxHashMap<Inst, AddressForm> {
    let definitions = Definitions::new(function, cfg);
    let dependences = dependences(function, cfg);
    let mut sums = Vec::new();
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        if function.insts[inst].op.access().is_none() {
            continue;
        }
        let address = function.insts[inst].args[0];
        let ty = function.types[address];
        let walk = |depth| {
            let definitions = &definitions;
            let dependences = &dependences;
            let mut sum = Sum { function, definitions, dependences, ty, terms: Vec::new(), offset: 0 };
            sum.add(address, 1, depth);
            (sum.terms, ty.sign_extend(sum.offset as u64))
        };
        // The deepest walk that does not give too many terms. One of no depth gives a single term.
        let short = (0..=MAX_DEPTH).rev().map(walk).find(|(terms, _)| terms.len() <= MAX_TERMS);
        sums.extend(short.map(|sum| (inst, sum)));
    }
    // Only now are operands replaced, since every walk reads the function.
    let mut forms = FxHashMap::default();
    for (inst, (terms, offset)) in sums {
        let args = &mut function.insts[inst].args;
        args.remove(0);
        args.insert_many(0, terms.iter().map(|&(value, _)| value));
        forms.insert(inst, AddressForm { terms: terms.into_iter().map(|(_, term)| term).collect(), offset });
    }
    forms
}

struct Sum<'a> {
    function: &'a Function,
    definitions: &'a Definitions,
    dependences: &'a EntityVec<Value, Dependence>,
    ty: Type,
    terms: Vec<(Value, Term)>,
    offset: i64,
}

impl Sum<'_> {
    fn add(&mut self, value: Value, scale: i64, depth: usize) {
        let scale = self.ty.sign_extend(scale as u64);
        let constant = |value| self.definitions.constant(self.function, value);
        if let Some(bits) = constant(value) {
            self.offset = self.offset.wrapping_add((bits as i64).wrapping_mul(scale));
            return;
        }
        let Some(data) = self.definitions.data(self.function, value).filter(|_| depth > 0) else {
            return self.terms.push((value, Term { scale, extend: None }));
        };
        // A uniform sum is computed once for the gang as it stands; only a constant is worth taking off it.
        let per_thread = self.dependences[value] != Dependence::Block;
        let with_constant = data.args.iter().position(|&arg| constant(arg).is_some());
        match (&data.op, with_constant) {
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), _) if per_thread || with_constant.is_some() => {
                self.add(data.args[0], scale, depth - 1);
                self.add(data.args[1], if *op == BinaryOp::Sub { scale.wrapping_neg() } else { scale }, depth - 1);
            }
            (Op::Binary(BinaryOp::Mul), Some(place)) if per_thread => {
                let factor = constant(data.args[place]).unwrap_or(0) as i64;
                self.add(data.args[1 - place], scale.wrapping_mul(factor), depth - 1);
            }
            (Op::Binary(BinaryOp::Shl), Some(1)) if per_thread => {
                let count = constant(data.args[1]).unwrap_or(0);
                self.add(data.args[0], if count < 64 { scale << count } else { 0 }, depth - 1);
            }
            (&Op::Convert(extend @ (Conversion::ZeroExtend | Conversion::SignExtend)), _)
                if per_thread && self.function.types[data.args[0]] == Type::B32 =>
            {
                // The walk ends here: a narrow sum may wrap, so widening does not distribute over it.
                self.terms.push((data.args[0], Term { scale, extend: Some(extend) }));
            }
            _ => self.terms.push((value, Term { scale, extend: None })),
        }
    }
}
