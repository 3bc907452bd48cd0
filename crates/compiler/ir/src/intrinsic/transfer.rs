//! Asynchronous copies, and the barriers in shared memory that track them.

use crate::{AtomicOp, Ordering, Scope, Type};

/// Each lane acts on its own. Shared addresses are `b32` and global ones `b64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransferOp {
    /// `(barrier: shared address, ...)`
    Mbarrier(MbarrierOp, Ordering, Scope),
    /// `(to: shared, from: global, source_size: b32) -> ()`: zeros make up for a source shorter than `size` bytes.
    Copy { size: u8 },
    /// `(barrier: shared) -> ()`: arrives once the thread's earlier `Copy`s are complete. With `increment`, the
    /// barrier is first told to expect that arrival.
    ArriveAfterCopies { increment: bool },
    /// `() -> ()`: closes the thread's current group of copies.
    Commit(Group),
    /// `() -> ()`: completes all but the thread's latest `pending` closed groups. With `sources_only`, the thread
    /// may count on no more than that their sources have been read.
    Wait { group: Group, pending: u32, sources_only: bool },
    /// `(to, from, size: b32, ...) -> ()`; the route gives the remaining operands.
    Bulk { route: Route, reduction: Option<Reduction> },
    /// `(box: shared, map: generic address, coordinates: b32 × rank, offsets: b16..., ...) -> ()`; the route gives the
    /// remaining operands. Only an im2col load has offsets, `rank - 2` of them. The map gives a reduction's type.
    Tensor { route: Route, rank: u8, im2col: bool, reduction: Option<Combine> },
    /// `() -> ()`
    Order(AsyncOrder),
}

/// What orders asynchronous work on a card. The engines have nothing to do for these, but a checker must see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AsyncOrder {
    /// `fence.proxy.async`, if it covers shared memory.
    ProxyFence,
    /// `wgmma.fence`
    ProductFence,
    /// `wgmma.commit_group`
    ProductCommit,
    /// `wgmma.wait_group`, before the warps of the warpgroup meet.
    ProductWait { pending: u32 },
}

/// The operands listed here follow the barrier's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MbarrierOp {
    /// `(arrivals: b32) -> ()`
    Init,
    /// `() -> ()`
    Invalidate,
    /// `(arrivals: b32, expected_bytes: b32) -> token: b64`. With `leave`, later phases expect that many fewer arrivals.
    Arrive { leave: bool },
    /// `(bytes: b32) -> ()`
    ExpectBytes,
    /// `(bytes: b32) -> ()`
    CompleteBytes,
    /// `(parity: b32) -> pred`: whether the phase with this parity is over.
    Test,
}

/// A token has the parity of its phase in bit 0, and from this bit up the arrivals that were pending before its own.
pub const TOKEN_PENDING_SHIFT: u32 = 32;

/// A thread keeps two separate sequences of groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Copy,
    Bulk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// `(barrier: shared)`
    GlobalToShared,
    /// `(barrier: shared, blocks: b16)`: to the same place and barrier in each of these blocks of the cluster.
    Multicast,
    /// `(barrier: shared)`
    SharedToShared,
    /// `()`: joins the thread's current bulk group.
    SharedToGlobal,
}

/// Combines each element of the source with the destination, atomically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub op: AtomicOp,
    pub element: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
}

/// How the bits of an element are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    Unsigned,
    Signed,
    /// f16, f32 or f64.
    Float,
    Bf16,
}

impl Combine {
    /// This operation on one type of element, if the hardware has it.
    pub fn on(self, number: Number, element: Type) -> Option<Reduction> {
        use Number::{Bf16, Float, Signed, Unsigned};
        let op = match (self, number, element) {
            (_, Unsigned | Signed, Type::B8 | Type::B16) => return None,
            (Self::Add, Unsigned | Signed, _) => AtomicOp::Add,
            (Self::Min, Unsigned, _) => AtomicOp::MinU,
            (Self::Max, Unsigned, _) => AtomicOp::MaxU,
            (Self::Min, Signed, _) => AtomicOp::MinS,
            (Self::Max, Signed, _) => AtomicOp::MaxS,
            (Self::Increment, Unsigned, Type::B32) => AtomicOp::Increment,
            (Self::Decrement, Unsigned, Type::B32) => AtomicOp::Decrement,
            (Self::And, Unsigned | Signed, _) => AtomicOp::And,
            (Self::Or, Unsigned | Signed, _) => AtomicOp::Or,
            (Self::Xor, Unsigned | Signed, _) => AtomicOp::Xor,
            (Self::Add, Float, Type::B16) => AtomicOp::AddF16,
            (Self::Min, Float, Type::B16) => AtomicOp::MinF16,
            (Self::Max, Float, Type::B16) => AtomicOp::MaxF16,
            (Self::Add, Float, _) => AtomicOp::FAdd,
            (Self::Add, Bf16, _) => AtomicOp::AddBf16,
            (Self::Min, Bf16, _) => AtomicOp::MinBf16,
            (Self::Max, Bf16, _) => AtomicOp::MaxBf16,
            _ => return None,
        };
        Some(Reduction { op, element })
    }
}

/// Where the fields of a tensor map lie in its bytes. Programs treat a map as opaque, so this layout is our own.
pub mod tensor_map {
    use crate::Type;

    pub const SIZE: usize = 128;
    pub const ALIGNMENT: u64 = 64;
    pub const MAX_RANK: usize = 5;

    /// One little-endian number, or an array with one for each dimension.
    #[derive(Clone, Copy, Debug)]
    pub struct Field {
        start: usize,
        pub ty: Type,
    }

    impl Field {
        pub const fn offset(self, index: usize) -> usize {
            self.start + index * self.ty.bytes() as usize
        }
    }

    pub const ADDRESS: Field = Field { start: 0, ty: Type::B64 };
    /// In bytes, beginning with the second dimension.
    pub const STRIDES: Field = Field { start: 8, ty: Type::B64 };
    /// 0 stands for 2³².
    pub const SIZES: Field = Field { start: 48, ty: Type::B32 };
    /// For im2col: the channels of a pixel, and the number of pixels.
    pub const BOX: Field = Field { start: 68, ty: Type::B16 };
    pub const STEPS: Field = Field { start: 78, ty: Type::B8 };
    /// This and the next four hold the numbers that `tensormap.replace` is given. This one is the rank less one.
    pub const RANK: Field = Field { start: 83, ty: Type::B8 };
    pub const ELEMENT: Field = Field { start: 84, ty: Type::B8 };
    pub const INTERLEAVE: Field = Field { start: 85, ty: Type::B8 };
    pub const SWIZZLE: Field = Field { start: 86, ty: Type::B8 };
    pub const FILL: Field = Field { start: 87, ty: Type::B8 };
    pub const IM2COL: Field = Field { start: 88, ty: Type::B8 };
    pub const LOWER_CORNER: Field = Field { start: 90, ty: Type::B16 };
    pub const UPPER_CORNER: Field = Field { start: 96, ty: Type::B16 };
}
