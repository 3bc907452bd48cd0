//! One description for every instruction that reaches memory through an address operand.

use smallvec::{SmallVec, smallvec};
use softwarp_ir::intrinsic::transfer::Route;
use softwarp_ir::intrinsic::{Atomic128Op, MatrixOp, SystemOp, TransferOp};
use softwarp_ir::{Access, AtomicOp, Function, InstData, Intrinsic, Op, Ordering, Space, Type, Value};

/// A load, store or atomic operation. Its address is its first operand.
#[derive(Clone, Copy, Debug)]
pub struct MemoryOp {
    pub access: Access,
    pub action: Action,
    pub element: Type,
    pub elements: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic(AtomicOp),
}

impl MemoryOp {
    pub fn of(function: &Function, inst: &InstData) -> Option<Self> {
        let (access, action, elements) = match inst.op {
            Op::Load(access) => (access, Action::Load, &inst.results[..]),
            Op::Store(access) => (access, Action::Store, &inst.args[1..]),
            Op::Atomic(access, op) => (access, Action::Atomic(op), &inst.args[1..2]),
            Op::Intrinsic(Intrinsic::System(SystemOp::Atomic128(access, op))) => match op {
                Atomic128Op::Load => (access, Action::Load, &inst.results[..]),
                Atomic128Op::Store => (access, Action::Store, &inst.args[1..]),
                Atomic128Op::Exchange => (access, Action::Atomic(AtomicOp::Exchange), &inst.args[1..3]),
                Atomic128Op::CompareExchange => (access, Action::Atomic(AtomicOp::CompareExchange), &inst.args[1..3]),
            },
            _ => return None,
        };
        Some(Self { access, action, element: function.types[*elements.first()?], elements: elements.len() })
    }

    /// In bytes, a power of two.
    #[inline]
    pub fn size(&self) -> u64 {
        u64::from(self.element.bytes()) * self.elements as u64
    }

    #[inline]
    pub fn reads(&self) -> bool {
        self.action != Action::Store
    }

    #[inline]
    pub fn writes(&self) -> bool {
        self.action != Action::Load
    }

    /// A release must be on record before anyone can see the write, and an acquire be looked up after the read.
    #[inline]
    pub fn is_probed_first(&self) -> bool {
        self.writes() && self.is_strong()
    }

    /// Whether it is atomic or volatile, which PTX calls *strong*. Only such an access can carry order.
    #[inline]
    pub fn is_strong(&self) -> bool {
        matches!(self.action, Action::Atomic(_)) || self.access.ordering != Ordering::Weak
    }

    #[inline]
    pub fn is_atomic(&self) -> bool {
        self.is_strong() && self.access.ordering != Ordering::Volatile
    }
}

/// Memory that an intrinsic reaches from one of its operands.
pub struct Extent {
    pub address: Value,
    pub space: Space,
    pub length: Length,
    pub writes: bool,
    /// Only the lanes below this one give an address.
    pub lanes: u32,
}

pub enum Length {
    Bytes(u32),
    Operand(Value),
    /// `rows` rows of `width` elements of `bits` bits, `stride` elements apart.
    Rows {
        rows: u32,
        width: u32,
        bits: u32,
        stride: Value,
    },
}

pub fn extents(inst: &InstData) -> SmallVec<[Extent; 2]> {
    let Op::Intrinsic(intrinsic) = &inst.op else { return SmallVec::new() };
    let extent =
        |index: usize, space, length, writes| Extent { address: inst.args[index], space, length, writes, lanes: 32 };
    match *intrinsic {
        Intrinsic::Transfer(TransferOp::Copy { size }) => smallvec![
            extent(0, Space::Shared, Length::Bytes(size.into()), true),
            extent(1, Space::Global, Length::Operand(inst.args[2]), false),
        ],
        Intrinsic::Transfer(TransferOp::Bulk { route, .. }) => {
            let (to, from) = match route {
                Route::GlobalToShared | Route::Multicast => (Space::Shared, Space::Global),
                Route::SharedToShared => (Space::Shared, Space::Shared),
                Route::SharedToGlobal => (Space::Global, Space::Shared),
            };
            let length = || Length::Operand(inst.args[2]);
            smallvec![extent(0, to, length(), true), extent(1, from, length(), false)]
        }
        Intrinsic::Matrix(op @ (MatrixOp::LoadFragment(fragment) | MatrixOp::StoreFragment(fragment))) => {
            let lines = fragment.lines.into();
            let length = fragment.length.into();
            let (rows, width) = if fragment.transposed { (length, lines) } else { (lines, length) };
            let length = Length::Rows { rows, width, bits: fragment.element.bits() as u32, stride: inst.args[1] };
            smallvec![Extent {
                lanes: 1,
                ..extent(0, fragment.space, length, matches!(op, MatrixOp::StoreFragment(_)))
            }]
        }
        Intrinsic::Matrix(op @ (MatrixOp::LoadTiles { .. } | MatrixOp::StoreTiles { .. })) => {
            let tiles = (inst.results.len() + inst.args.len() - 1) as u32;
            let writes = matches!(op, MatrixOp::StoreTiles { .. });
            smallvec![Extent { lanes: 8 * tiles, ..extent(0, Space::Shared, Length::Bytes(16), writes) }]
        }
        Intrinsic::System(SystemOp::Atomic128(access, op)) => {
            smallvec![extent(0, access.space, Length::Bytes(16), op != Atomic128Op::Load)]
        }
        _ => SmallVec::new(),
    }
}
