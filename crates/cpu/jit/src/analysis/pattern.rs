//! Accesses whose lanes lie at known distances from one another.

use softwarp_ir::{Conversion, Inst, Op, Type};

use super::{Shape, Shapes, Table};
use crate::gang::{Gang, Rows};
use crate::prepare::{PreparedKernel, Term};

/// No lane lies further than this from its base, so a base inside the address space cannot reach beyond the
/// unmapped margins around it.
const MAX_DISTANCE: u64 = 1 << 19;

/// Each lane's address is the base of its class of rows plus its offset, provided that no guarded term wraps.
pub struct Pattern {
    pub rows: Rows,
    /// Signed, and multiples of the size of the access.
    pub offsets: Table,
    /// For each class, what each term adds to its base.
    pub anchors: Vec<Vec<Anchor>>,
    /// Added to every base.
    pub constant: i64,
}

#[derive(Clone, Copy)]
pub struct Anchor {
    /// The lane whose value of the term goes into the base.
    pub lane: usize,
    /// How far above that the term reaches in other lanes, if it might wrap on the way there.
    pub guard: Option<u32>,
}

impl Pattern {
    pub fn of(body: &PreparedKernel, gang: Gang, shapes: &Shapes, inst: Inst) -> Option<Self> {
        let (form, terms, rest) = body.access(inst);
        let data = &body.function.insts[inst];
        let access = data.op.access()?;
        let bounds = if access.bounds.is_some() { &rest[rest.len() - 2..] } else { &[] };
        if terms.iter().any(|&term| shapes[term].table().is_none()) || bounds.iter().any(|&b| !shapes[b].is_flat(gang))
        {
            return None;
        }
        let rows =
            terms.iter().map(|&term| shapes[term].rows).chain(bounds.iter().map(|&b| shapes[b].equal_rows(gang)));
        let rows = rows.fold(Rows::same(gang), Rows::refine);
        let elements = if let Op::Store(_) = data.op { &rest[..rest.len() - bounds.len()] } else { &data.results[..] };
        let size: i64 = elements.iter().map(|&element| i64::from(body.function.types[element].bytes())).sum();
        // Unrolled accesses that differ in a small constant then share a base, and one test of it.
        let small = form.offset.unsigned_abs() < MAX_DISTANCE / 2 && form.offset % size == 0;
        let (common, constant) = if small { (form.offset, 0) } else { (0, form.offset) };

        [rows, Rows::distinct(gang)].into_iter().find_map(|rows| {
            let mut offsets = vec![common; gang.lanes()];
            let mut anchors = Vec::new();
            for leader in rows.leaders() {
                let lanes = rows.members(leader).flat_map(|row| gang.lanes_of(row));
                let each = form.terms.iter().zip(terms).map(|(term, &value)| {
                    add_term(&mut offsets, lanes.clone(), *term, &shapes[value], body.function.types[value])
                });
                anchors.push(each.collect::<Option<_>>()?);
            }
            let near = offsets.iter().all(|offset| offset.unsigned_abs() < MAX_DISTANCE && offset % size == 0);
            near.then(|| Self { rows, offsets: Table::from_fn(gang, |lane| offsets[lane] as u64), anchors, constant })
        })
    }

    pub fn offset(&self, lane: usize) -> i64 {
        self.offsets.at(lane) as i64
    }

    /// Whether the lanes of each row share an address.
    pub fn is_flat(&self, gang: Gang) -> bool {
        self.offsets.is_flat(gang)
    }

    /// The classes of rows with the same addresses, lane for lane.
    pub fn equal_rows(&self, gang: Gang) -> Rows {
        self.offsets.split(self.rows, gang)
    }

    pub fn is_guarded(&self) -> bool {
        self.anchors.iter().flatten().any(|anchor| anchor.guard.is_some())
    }
}

/// Adds one term's share to the offsets of the lanes of one class.
fn add_term(
    offsets: &mut [i64],
    lanes: impl Iterator<Item = usize> + Clone,
    term: Term,
    shape: &Shape,
    ty: Type,
) -> Option<Anchor> {
    let (table, zeros) = shape.offsets.as_ref().map(|offsets| (&offsets.table, offsets.zeros))?;
    let first = lanes.clone().next()?;
    if let Table::Same(_) = table {
        return Some(Anchor { lane: first, guard: None });
    }
    let distance = |from: usize, to: usize| ty.sign_extend(table.at(to).wrapping_sub(table.at(from)));
    let lowest = lanes.clone().min_by_key(|&lane| distance(first, lane))?;
    let mut reach = 0;
    for lane in lanes {
        let step = u32::try_from(distance(lowest, lane)).ok()?;
        reach = reach.max(step);
        offsets[lane] = offsets[lane].wrapping_add(i64::from(step).wrapping_mul(term.scale));
    }
    // Values within one aligned run cannot lie on both sides of the point where the term wraps.
    let run = 1u64 << zeros.min(if term.extend == Some(Conversion::SignExtend) { 31 } else { 32 });
    let safe = term.extend.is_none() || table.at(lowest) % run + u64::from(reach) < run;
    Some(Anchor { lane: lowest, guard: (!safe).then_some(reach) })
}
