//! Traces each value to the pointer that it was computed from, whose bounds then hold for it.
//!
//! PTX has no pointer type, so this follows the arithmetic that compilers emit: a pointer plus an integer keeps its
//! *base*, the difference of two pointers with one base is an integer, and a choice between two bases is a base of
//! its own. It is a forward dataflow analysis over SSA values, run until nothing changes.
//!
//! Wherever the arithmetic is in doubt the value is [`Origin::Mixed`], and its accesses are checked against whatever
//! allocation they land in. A pointer that passes through memory or a call starts a new base.

use softwarp_ir::cfg::Cfg;
use softwarp_ir::dataflow::{self, Facts};
use softwarp_ir::intrinsic::SystemOp;
use softwarp_ir::layout::CLUSTER_RANK_BITS;
use softwarp_ir::{BinaryOp, Conversion, EntityVec, Function, InstData, Intrinsic, Op, Space, Type, Value};

use crate::roots::{Reach, Root, RootSet, Roots};

/// Masks and flags that leave a pointer in its allocation touch no higher bits than these.
const LOW_BITS: u64 = 0xfff;

/// A block parameter that has changed this often is given up on, which bounds the number of passes.
const MAX_CHANGES: u8 = 12;

/// What holds the bounds of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Root(Root),
    /// A word from memory or from a call, which is looked up when the kernel runs.
    Loaded(Value),
    /// A select or block parameter that chooses between pointers with different bases.
    Choice(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// Not reached yet.
    Unset,
    Integer,
    /// `sure` is false for a value that may turn out to be an integer.
    Based {
        base: Base,
        sure: bool,
    },
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Provenance {
    origin: Origin,
    roots: RootSet,
}

impl Provenance {
    const UNSET: Self = Self { origin: Origin::Unset, roots: RootSet::NONE };
    const NULL: Self = Self { origin: Origin::Integer, roots: RootSet::NONE };
    const INTEGER: Self = Self { origin: Origin::Integer, roots: RootSet::UNKNOWN };
    const MIXED: Self = Self { origin: Origin::Mixed, roots: RootSet::UNKNOWN };

    fn loaded(value: Value, ty: Type) -> Self {
        let pointer =
            Self { origin: Origin::Based { base: Base::Loaded(value), sure: false }, roots: RootSet::UNKNOWN };
        if ty == Type::B64 { pointer } else { Self::INTEGER }
    }

    fn add(self, other: Self) -> Self {
        match (self.origin, other.origin) {
            (Origin::Unset, _) | (_, Origin::Unset) => Self::UNSET,
            (Origin::Integer, Origin::Integer) => Self::INTEGER,
            (_, Origin::Integer) | (Origin::Based { sure: true, .. }, Origin::Based { sure: false, .. }) => self,
            (Origin::Integer, _) | (Origin::Based { sure: false, .. }, Origin::Based { sure: true, .. }) => other,
            _ => Self::MIXED,
        }
    }

    fn subtract(self, other: Self) -> Self {
        match (self.origin, other.origin) {
            (Origin::Unset, _) | (_, Origin::Unset | Origin::Integer) => self.add(other),
            (Origin::Based { base: a, .. }, Origin::Based { base: b, .. }) if a == b => Self::INTEGER,
            _ => Self::MIXED,
        }
    }

    /// The provenance of `choice`, which is either this or the other.
    fn or(self, other: Self, choice: Value) -> Self {
        let is_sure = |side: Self| side == Self::NULL || matches!(side.origin, Origin::Based { sure: true, .. });
        let origin = match (self.origin, other.origin) {
            (Origin::Unset, origin) | (origin, Origin::Unset) => origin,
            (Origin::Mixed, _) | (_, Origin::Mixed) => return Self::MIXED,
            (a, b) if a == b => a,
            _ => Origin::Based { base: Base::Choice(choice), sure: is_sure(self) && is_sure(other) },
        };
        Self { origin, roots: self.roots | other.roots }
    }
}

pub struct Provenances {
    values: EntityVec<Value, Provenance>,
    constants: EntityVec<Value, Option<u64>>,
}

impl Provenances {
    pub fn base(&self, value: Value) -> Option<Base> {
        match self.values[value].origin {
            Origin::Based { base, .. } => Some(base),
            _ => None,
        }
    }

    pub fn roots(&self, value: Value) -> RootSet {
        self.values[value].roots
    }

    pub fn reach(&self, space: Space, address: Value) -> Reach {
        Reach::new(space, self.roots(address))
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        self.constants[value]
    }
}

/// What is known of each value so far.
struct KnownOrigins<'a> {
    values: &'a Facts<Provenance>,
    constants: &'a EntityVec<Value, Option<u64>>,
}

impl KnownOrigins<'_> {
    fn of_result(&self, function: &Function, roots: &Roots, inst: &InstData, result: Value) -> Provenance {
        let ty = function.types[result];
        let arg = |index: usize| self.values[inst.args[index]];
        let root =
            |root| Provenance { origin: Origin::Based { base: Base::Root(root), sure: true }, roots: roots.only(root) };
        match inst.op {
            _ if ty < Type::B32 => Provenance::INTEGER,
            Op::Const(0) => Provenance::NULL,
            Op::Param(offset) if ty == Type::B64 && roots.pointer_index(offset).is_some() => root(Root::Param(offset)),
            Op::Address(var) => root(Root::Var(var)),
            Op::Binary(BinaryOp::Add) => arg(0).add(arg(1)),
            Op::Binary(BinaryOp::Sub) => arg(0).subtract(arg(1)),
            Op::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)) => self.of_bitwise(op, inst, ty),
            Op::Binary(BinaryOp::MinU | BinaryOp::MinS | BinaryOp::MaxU | BinaryOp::MaxS) => {
                let either = arg(0).or(arg(1), result);
                if either.origin == arg(0).origin && either.origin == arg(1).origin {
                    either
                } else {
                    self.blurred(inst)
                }
            }
            Op::Select => arg(1).or(arg(2), result),
            // Only the windows are small enough for a pointer into them to survive in 32 bits.
            Op::Convert(Conversion::ZeroExtend | Conversion::SignExtend | Conversion::Truncate)
                if arg(0).roots.is_within(RootSet::SHARED | RootSet::LOCAL) =>
            {
                arg(0)
            }
            Op::Load(_)
            | Op::Atomic(..)
            | Op::Call(_)
            | Op::CallIndirect
            | Op::Intrinsic(Intrinsic::System(SystemOp::Malloc | SystemOp::Runtime(_))) => {
                Provenance::loaded(result, ty)
            }
            _ => Provenance::INTEGER,
        }
    }

    fn of_bitwise(&self, op: BinaryOp, inst: &InstData, ty: Type) -> Provenance {
        let a = inst.args[0];
        let b = inst.args[1];
        let with_constant = self.constants[b].map(|bits| (a, bits)).or(self.constants[a].map(|bits| (b, bits)));
        match (op, with_constant) {
            (BinaryOp::And, Some((value, bits))) if !bits & ty.mask() <= LOW_BITS => self.values[value],
            // The same place in another block of the cluster.
            (BinaryOp::And, Some((value, bits)))
                if !bits & ty.mask() == CLUSTER_RANK_BITS && self.values[value].roots.is_within(RootSet::SHARED) =>
            {
                self.values[value]
            }
            (BinaryOp::And, Some((_, bits))) if bits <= LOW_BITS => Provenance::INTEGER,
            (BinaryOp::Or | BinaryOp::Xor, Some((value, bits))) if bits <= LOW_BITS => {
                self.values[value].add(Provenance::INTEGER)
            }
            _ => self.blurred(inst),
        }
    }

    /// The result of an operation that hides which pointer, if any, it came from.
    fn blurred(&self, inst: &InstData) -> Provenance {
        match self.values[inst.args[0]].add(self.values[inst.args[1]]) {
            known @ (Provenance::UNSET | Provenance::INTEGER) => known,
            _ => Provenance::MIXED,
        }
    }
}

pub fn analyse(function: &Function, cfg: &Cfg, roots: &Roots) -> Provenances {
    let count = function.types.len();
    let mut constants = EntityVec::filled(None, count);
    for inst in function.instructions() {
        if let Op::Const(bits) = inst.op {
            constants[inst.results[0]] = Some(bits);
        }
    }
    let mut values = Facts::filled(Provenance::UNSET, count);
    for &param in &function.blocks[Function::ENTRY].params {
        values[param] = Provenance::loaded(param, function.types[param]);
    }
    let mut changes: EntityVec<Value, u8> = EntityVec::filled(0, count);
    let transfer = |values: &Facts<Provenance>, inst, result| {
        KnownOrigins { values, constants: &constants }.of_result(function, roots, &function.insts[inst], result)
    };
    let join = |values: &Facts<Provenance>, param: Value, arg: Value| {
        let joined = values[param].or(values[arg], param);
        changes[param] = changes[param].saturating_add((joined != values[param]).into());
        if changes[param] > MAX_CHANGES { Provenance::MIXED } else { joined }
    };
    dataflow::solve(function, cfg, &mut values, transfer, join);
    Provenances { values, constants }
}
