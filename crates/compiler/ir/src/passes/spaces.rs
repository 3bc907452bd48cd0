//! Gives a generic access the space that its address is known to lie in.
//!
//! As in C, adding to a pointer is taken to stay within its object, and so within its space.

use crate::builder::{Emit, rewrite_instructions};
use crate::cfg::Cfg;
use crate::dataflow::{self, Facts};
use crate::layout::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_SIZE};
use crate::{BinaryOp, Conversion, EntityVec, Function, InstData, Op, Space, Value, Var};

/// What a 64-bit value may be. Each of `Number`, `Global` and `Opaque` includes the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PointerKind {
    Unvisited,
    /// No pointer.
    Number,
    /// A pointer to global memory, or a number.
    Global,
    /// From memory or from a call.
    Opaque,
    /// A pointer into this space's window.
    Window(Space),
    /// Made from such a pointer in a way that we do not follow.
    Mixed,
}

use PointerKind::{Global, Mixed, Number, Opaque, Unvisited, Window};

/// Says whether it changed any access.
pub(super) fn infer_address_spaces(function: &mut Function, globals: &[Var]) -> bool {
    let is_generic = |inst: &InstData| inst.op.access().is_some_and(|access| access.space == Space::Generic);
    if !function.instructions().any(is_generic) {
        return false;
    }
    let kinds = kinds(function, globals);
    let mut changed = false;
    rewrite_instructions(function, |builder, inst| {
        let data = &builder.function.insts[inst];
        if is_generic(data)
            && let Some(space) = space_for(&data.op, kinds[data.args[0]])
        {
            let address = builder.resize(data.args[0], space.address_type(), false);
            let data = &mut builder.function.insts[inst];
            if let Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) = &mut data.op {
                access.space = space;
                data.args[0] = address;
                changed = true;
            }
        }
        builder.keep(inst);
    });
    changed
}

/// An access that its space does not allow stays generic, and faults as such.
fn space_for(op: &Op, address: PointerKind) -> Option<Space> {
    match (op, address) {
        (_, Global) => Some(Space::Global),
        (Op::Load(_), Window(space)) | (_, Window(space @ Space::Shared)) => Some(space),
        (Op::Store(_), Window(Space::Local)) => Some(Space::Local),
        _ => None,
    }
}

fn kinds(function: &Function, globals: &[Var]) -> EntityVec<Value, PointerKind> {
    let definitions = function.definitions();
    let keeps_space = |mask| {
        definitions[mask].is_some_and(|inst| matches!(function.insts[inst].op, Op::Const(bits) if !bits < WINDOW_SIZE))
    };
    let mut kinds = EntityVec::filled(Unvisited, function.types.len());
    for &param in function.blocks[Function::ENTRY].params.iter() {
        kinds[param] = Opaque;
    }
    let transfer = |kinds: &Facts<PointerKind>, inst, result| {
        let InstData { op, args, .. } = &function.insts[inst];
        let arg = |index: usize| kinds[args[index]];
        let kind = match *op {
            Op::Const(bits) => of_constant(bits),
            Op::Param(_) => Global,
            Op::Address(var) if globals.contains(&var) => Global,
            Op::Convert(Conversion::ZeroExtend | Conversion::SignExtend) => Number,
            Op::Select => arg(1).join(arg(2)),
            Op::Binary(BinaryOp::And) if keeps_space(args[1]) => arg(0),
            Op::Binary(op) => of_binary(op, arg(0), arg(1)),
            Op::Unary(_) => of_binary(BinaryOp::Xor, arg(0), Number),
            _ => Opaque,
        };
        // `of_binary` is not monotonic, so the earlier answer is kept in.
        kinds[result].join(kind)
    };
    let join = |kinds: &Facts<PointerKind>, param, arg| kinds[param].join(kinds[arg]);
    dataflow::solve(function, &Cfg::new(function), &mut kinds, transfer, join);
    kinds
}

/// Folding may have added a negative offset to a window's start.
fn of_constant(bits: u64) -> PointerKind {
    let windows = [(SHARED_WINDOW, Space::Shared), (LOCAL_WINDOW, Space::Local), (PARAM_WINDOW, Space::Param)];
    let near = |window: u64, bits: u64| window.abs_diff(bits) < WINDOW_SIZE;
    let kind = |(window, space)| {
        near(window, bits).then_some(Window(space)).or(near(window, bits.wrapping_neg()).then_some(Mixed))
    };
    windows.into_iter().find_map(kind).unwrap_or(Number)
}

fn of_binary(op: BinaryOp, a: PointerKind, b: PointerKind) -> PointerKind {
    use BinaryOp::{Add, Mul, Shl, Sub};
    match (op, a, b) {
        (_, Unvisited, _) | (_, _, Unvisited) => Unvisited,
        (Sub, Window(a), Window(b)) if a == b => Number,
        (Add, Window(space), Number | Global | Opaque)
        | (Add, Number | Global | Opaque, Window(space))
        | (Sub, Window(space), Number) => Window(space),
        (_, Window(_) | Mixed, _) | (_, _, Window(_) | Mixed) => Mixed,
        (Add | Sub, ..) => a.join(b),
        (Mul | Shl, ..) => Number,
        _ => Opaque,
    }
}

impl PointerKind {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (a, b) if a == b => a,
            (Unvisited, known) | (known, Unvisited) => known,
            (Window(_) | Mixed, _) | (_, Window(_) | Mixed) => Mixed,
            (Opaque, _) | (_, Opaque) => Opaque,
            _ => Global,
        }
    }
}
