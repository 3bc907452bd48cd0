//! Barriers and the operations in which the lanes of a warp meet.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierKind {
    Sync,
    Arrive,
    Reduce(BarrierReduction),
    /// Like `Sync`, at one of the barriers that follow the [named ones](crate::layout::NAMED_BARRIERS).
    Warpgroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierReduction {
    /// Gives a `b32`.
    Count,
    /// Gives a predicate, like `Any`.
    All,
    Any,
}

/// The operands listed here follow the mask of members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WarpOp {
    /// `() -> ()`
    Sync,
    /// `(value: b32, lane: b32, clamp_and_segment: b32) -> (b32, in_range: pred)`
    Shuffle(ShuffleMode),
    /// `(pred) -> pred`, or `-> b32` for a ballot.
    Vote(VoteMode),
    /// `(value) -> b32`
    MatchAny,
    /// `(value) -> (b32, pred)`
    MatchAll,
    /// `(b32) -> b32`
    Reduce(ReduceOp),
    /// `() -> (leader: b32, is_leader: pred)`
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VoteMode {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Add,
    MinU,
    MinS,
    MaxU,
    MaxS,
    And,
    Or,
    Xor,
}
