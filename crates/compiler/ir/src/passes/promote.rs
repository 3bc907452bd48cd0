//! Turns a local variable into SSA values, if it is only loaded and stored, at constant offsets.
//!
//! The ends of the accesses divide the variable into pieces, each of which becomes a slot. An access that spans several
//! pieces joins or splits them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::ssa::Slots;
use crate::substitution::Substitution;
use crate::{BinaryOp, Block, Conversion, Emit, Function, InstData, Loc, Op, Slot, Space, Type, Value, Values, Var};

/// A variable and an offset into it.
type Place = (Var, u32);

struct Candidate {
    size: u32,
    boundaries: BTreeSet<u32>,
}

/// Says whether it promoted any. Expects offsets to be folded, and blocks to follow their dominators.
pub(super) fn promote_variables(function: &mut Function, promotable: &[(Var, u32)]) -> bool {
    let mut candidates: FxHashMap<Var, Candidate> =
        promotable.iter().map(|&(var, size)| (var, Candidate { size, boundaries: BTreeSet::new() })).collect();
    if candidates.is_empty() {
        return false;
    }
    let places = find_places(function, &mut candidates);
    let mut rewriter = Rewriter {
        function,
        candidates: &candidates,
        slots: Slots::default(),
        pieces: FxHashMap::default(),
        substitution: Substitution::default(),
        block: Function::ENTRY,
        loc: Loc(0),
    };
    for block in rewriter.function.blocks.keys() {
        rewriter.block = block;
        for inst in std::mem::take(&mut rewriter.function.blocks[block].insts) {
            let data = &rewriter.function.insts[inst];
            match data.op.access().and_then(|_| places.get(&data.args[0])) {
                Some(&place) if candidates.contains_key(&place.0) => rewriter.rewrite(&data.clone(), place),
                _ => rewriter.function.blocks[block].insts.push(inst),
            }
        }
    }
    let Rewriter { slots, mut substitution, .. } = rewriter;
    slots.resolve(function, &mut substitution);
    substitution.apply(function);
    !candidates.is_empty()
}

/// The values that point into a candidate. Notes each one's boundaries, and drops those whose address is used
/// otherwise.
fn find_places(function: &Function, candidates: &mut FxHashMap<Var, Candidate>) -> FxHashMap<Value, Place> {
    let definitions = function.definitions();
    let constant = |value| match function.insts[definitions[value]?].op {
        Op::Const(bits) => Some(bits as u32),
        _ => None,
    };
    let mut places = FxHashMap::<Value, Place>::default();
    let mut escaping: Vec<Value> = function.blocks.values().flat_map(|block| block.terminator.uses()).collect();
    for InstData { op, args, results, .. } in function.instructions() {
        let mut others = &args[..];
        match (op, args.first().and_then(|address| places.get(address)).copied()) {
            (&Op::Address(var), _) if candidates.contains_key(&var) => drop(places.insert(results[0], (var, 0))),
            (Op::Binary(BinaryOp::Add), Some((var, offset))) if let Some(step) = constant(args[1]) => {
                places.insert(results[0], (var, offset.wrapping_add(step)));
                others = &[];
            }
            (Op::Load(access) | Op::Store(access), Some((var, offset))) if access.space == Space::Local => {
                let elements = if results.is_empty() { &args[1..] } else { results };
                let width = function.types[elements[0]].bytes();
                let count = elements.len() as u32;
                if let Some(candidate) = candidates.get_mut(&var)
                    && offset % width == 0
                    && offset.saturating_add(width * count) <= candidate.size
                {
                    candidate.boundaries.extend((0..=count).map(|index| offset + index * width));
                    others = &args[1..];
                }
            }
            _ => {}
        }
        escaping.extend(others);
    }
    for (var, _) in escaping.iter().filter_map(|value| places.get(value)) {
        candidates.remove(var);
    }
    places
}

struct Rewriter<'a> {
    function: &'a mut Function,
    candidates: &'a FxHashMap<Var, Candidate>,
    slots: Slots,
    pieces: FxHashMap<Place, Slot>,
    substitution: Substitution,
    block: Block,
    loc: Loc,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, access: &InstData, (var, mut offset): Place) {
        self.loc = access.loc;
        for &result in &access.results {
            let loaded = self.load((var, offset), self.function.types[result]);
            self.substitution.replace(result, loaded);
            offset += self.function.types[result].bytes();
        }
        for &value in &access.args[1..] {
            self.store((var, offset), value);
            offset += self.function.types[value].bytes();
        }
    }

    fn load(&mut self, place: Place, ty: Type) -> Value {
        let mut whole = self.constant(ty, 0);
        for (slot, piece_type, shift) in self.pieces(place, ty) {
            let piece = self.slots.read(self.function, self.block, slot);
            if piece_type == ty {
                return piece;
            }
            let wide = self.convert(Conversion::ZeroExtend, piece, ty);
            let placed = self.binary_imm(BinaryOp::Shl, wide, shift.into());
            whole = self.binary(BinaryOp::Or, whole, placed);
        }
        whole
    }

    fn store(&mut self, place: Place, value: Value) {
        let ty = self.function.types[value];
        for (slot, piece_type, shift) in self.pieces(place, ty) {
            let mut piece = value;
            if piece_type != ty {
                let lowered = self.binary_imm(BinaryOp::ShrU, value, shift.into());
                piece = self.convert(Conversion::Truncate, lowered, piece_type);
            }
            self.slots.write(self.block, slot, piece);
        }
    }

    /// The pieces of an access, each with the bit at which it starts: the widest aligned ones that no boundary divides.
    fn pieces(&mut self, (var, start): Place, ty: Type) -> Vec<(Slot, Type, u32)> {
        let mut offset = start;
        let mut pieces = Vec::new();
        while offset < start + ty.bytes() {
            let room = self.candidates[&var].boundaries.range(offset + 1..).next().map_or(1, |end| end - offset);
            let fits = |ty: &Type| ty.bytes() <= room && offset % ty.bytes() == 0;
            let piece_type = [Type::B64, Type::B32, Type::B16].into_iter().find(fits).unwrap_or(Type::B8);
            let slot = *self.pieces.entry((var, offset)).or_insert_with(|| self.slots.declare(piece_type));
            pieces.push((slot, piece_type, 8 * (offset - start)));
            offset += piece_type.bytes();
        }
        pieces
    }
}

impl Emit for Rewriter<'_> {
    fn function(&self) -> &Function {
        self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], result_types: &[Type]) -> Values {
        let inst = self.function.add_inst(op, args, result_types, self.loc);
        self.function.blocks[self.block].insts.push(inst);
        self.function.insts[inst].results.clone()
    }
}
