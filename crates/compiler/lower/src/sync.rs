//! Barriers, the operations in which a warp's lanes meet, and a thread's dealings with the scheduler.

use softwarp_ir::intrinsic::{BarrierKind, BarrierReduction, ReduceOp, ShuffleMode, SystemOp, VoteMode, WarpOp};
use softwarp_ir::{Intrinsic, Ordering, Type, Value, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use crate::{Context, Error, Instruction, Opcodes, Result, width};

pub(crate) const OPCODES: Opcodes = &[
    ("bar", barrier),
    ("barrier", barrier),
    ("bar.warp.sync", warp_barrier),
    ("barrier.cluster", cluster_barrier),
    ("activemask", activemask),
    ("shfl", shuffle),
    ("vote", vote),
    ("match", match_values),
    ("redux", reduce),
    ("elect", elect),
    ("griddepcontrol", griddepcontrol),
    ("nanosleep", nanosleep),
    ("setmaxnreg", setmaxnreg),
    ("pmevent", pmevent),
];

const BARRIERS: u64 = 16;

fn barrier(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["cta"]);
    let aligned = inst.flag("aligned") || inst.opcode == "bar";
    if !inst.flag("red") {
        let kind = inst.require(&[("sync", BarrierKind::Sync), ("arrive", BarrierKind::Arrive)])?;
        cx.intrinsic(Intrinsic::Barrier { kind, aligned }, &barrier_operands(cx, inst.operands)?, &[]);
        return Ok(());
    }
    let (reduction, ty) = inst.require(&[
        ("popc", (BarrierReduction::Count, Scalar::U32)),
        ("and", (BarrierReduction::All, Scalar::Pred)),
        ("or", (BarrierReduction::Any, Scalar::Pred)),
    ])?;
    inst.ty_among(&[ty])?;
    let [d, middle @ .., predicate] = inst.operands else { return Err(Error::malformed("operands are missing")) };
    let [barrier, threads] = barrier_operands(cx, middle)?;
    let intrinsic = Intrinsic::Barrier { kind: BarrierKind::Reduce(reduction), aligned };
    cx.write(d, ty, cx.intrinsic(intrinsic, &[barrier, threads, cx.read(predicate, Scalar::Pred)?], &[width(ty)])[0])
}

/// The barrier's number, and how many threads it waits for.
fn barrier_operands(cx: &Context, operands: &[Operand]) -> Result<[Value; 2]> {
    match operands {
        [barrier, ..] if barrier.as_int().is_some_and(|number| number >= BARRIERS) => {
            Err(Error::malformed(format!("a block has only {BARRIERS} barriers")))
        }
        [barrier] => Ok([cx.read(barrier, Scalar::U32)?, cx.constant(Type::B32, 0)]),
        [barrier, threads] => Ok([cx.read(barrier, Scalar::U32)?, cx.read(threads, Scalar::U32)?]),
        _ => Err(Error::malformed("expected a barrier, and at most a number of threads")),
    }
}

fn warp_barrier(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let [members] = inst.operands()?;
    meet(cx, WarpOp::Sync, cx.read(members, Scalar::B32)?, &[], &[]);
    Ok(())
}

fn cluster_barrier(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["aligned"]);
    let op = if inst.require(&[("arrive", true), ("wait", false)])? {
        let ordering = inst.choice(&[("release", Ordering::Release), ("relaxed", Ordering::Relaxed)]);
        SystemOp::ClusterArrive(ordering.unwrap_or(Ordering::Release))
    } else {
        inst.ignore(&["acquire"]);
        SystemOp::ClusterWait
    };
    cx.intrinsic(Intrinsic::System(op), &[], &[]);
    Ok(())
}

fn activemask(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = inst.ty_among(&[Scalar::B32])?;
    let [d] = inst.operands()?;
    cx.write(d, ty, active_lanes(cx))
}

fn shuffle(cx: &Context, inst: &mut Instruction) -> Result<()> {
    use ShuffleMode::{Butterfly, Down, Index, Up};
    let mode = inst.require(&[("up", Up), ("down", Down), ("bfly", Butterfly), ("idx", Index)])?;
    let ty = inst.ty_among(&[Scalar::B32])?;
    let members = members(cx, inst)?;
    let [d, a, b, c] = inst.operands()?;
    let args = [cx.read(a, ty)?, cx.read(b, ty)?, cx.read(c, ty)?];
    let results = meet(cx, WarpOp::Shuffle(mode), members, &args, &[Type::B32, Type::Pred]);
    cx.write_pair(d, ty, results[0], results[1])
}

fn vote(cx: &Context, inst: &mut Instruction) -> Result<()> {
    use VoteMode::{All, Any, Ballot, Uniform};
    let mode = inst.require(&[("all", All), ("any", Any), ("uni", Uniform), ("ballot", Ballot)])?;
    let ty = inst.ty_among(&[if mode == Ballot { Scalar::B32 } else { Scalar::Pred }])?;
    let members = members(cx, inst)?;
    let [d, a] = inst.operands()?;
    cx.write(d, ty, meet(cx, WarpOp::Vote(mode), members, &[cx.read(a, Scalar::Pred)?], &[width(ty)])[0])
}

fn match_values(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let op = inst.require(&[("any", WarpOp::MatchAny), ("all", WarpOp::MatchAll)])?;
    let ty = inst.ty_among(&[Scalar::B32, Scalar::B64])?;
    let members = members(cx, inst)?;
    let [d, a] = inst.operands()?;
    if op == WarpOp::MatchAny {
        return cx.write(d, Scalar::B32, meet(cx, op, members, &[cx.read(a, ty)?], &[Type::B32])[0]);
    }
    let results = meet(cx, op, members, &[cx.read(a, ty)?], &[Type::B32, Type::Pred]);
    cx.write_pair(d, Scalar::B32, results[0], results[1])
}

fn reduce(cx: &Context, inst: &mut Instruction) -> Result<()> {
    use ReduceOp::{Add, And, MaxS, MaxU, MinS, MinU, Or, Xor};
    let ty = inst.ty_among(&[Scalar::U32, Scalar::S32, Scalar::B32])?;
    let (min, max) = if ty.is_signed() { (MinS, MaxS) } else { (MinU, MaxU) };
    let op = inst.require(&[("add", Add), ("min", min), ("max", max), ("and", And), ("or", Or), ("xor", Xor)])?;
    let members = members(cx, inst)?;
    let [d, a] = inst.operands()?;
    cx.write(d, ty, meet(cx, WarpOp::Reduce(op), members, &[cx.read(a, ty)?], &[Type::B32])[0])
}

fn elect(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let members = members(cx, inst)?;
    let [d] = inst.operands()?;
    let results = meet(cx, WarpOp::Elect, members, &[], &[Type::B32, Type::Pred]);
    cx.write_pair(d, Scalar::B32, results[0], results[1])
}

/// Takes the last operand of a `.sync` instruction. The forms from before sm_70 have the active lanes as members.
fn members(cx: &Context, inst: &mut Instruction) -> Result<Value> {
    if !inst.flag("sync") {
        return Ok(active_lanes(cx));
    }
    let (members, rest) = inst.operands.split_last().ok_or_else(|| Error::malformed("operands are missing"))?;
    inst.operands = rest;
    cx.read(members, Scalar::B32)
}

fn active_lanes(cx: &Context) -> Value {
    cx.intrinsic(Intrinsic::ActiveMask, &[], &[Type::B32])[0]
}

fn meet(cx: &Context, op: WarpOp, members: Value, args: &[Value], results: &[Type]) -> Values {
    cx.intrinsic(Intrinsic::Warp(op), &[&[members], args].concat(), results)
}

fn griddepcontrol(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ops = [("launch_dependents", SystemOp::LaunchDependents), ("wait", SystemOp::WaitForPrerequisites)];
    cx.intrinsic(Intrinsic::System(inst.require(&ops)?), &[], &[]);
    Ok(())
}

fn nanosleep(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = inst.ty_among(&[Scalar::U32])?;
    let [time] = inst.operands()?;
    cx.intrinsic(Intrinsic::System(SystemOp::Sleep), &[cx.read(time, ty)?], &[]);
    Ok(())
}

/// Moves registers between warps. There is no shortage of them here.
fn setmaxnreg(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["inc", "dec", "sync", "aligned", "u32"]);
    let [count] = inst.operands()?;
    match cx.immediate(count)? {
        count @ 24..=256 if count % 8 == 0 => Ok(()),
        count => Err(Error::malformed(format!("a thread cannot have {count} registers"))),
    }
}

/// Signals a performance monitor, and there is none.
fn pmevent(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["mask"]);
    let [event] = inst.operands()?;
    cx.immediate(event).map(drop)
}
