//! Checks what the engines rely on:
//!
//! - every index names something that exists, and no edge leads to a function's entry block;
//! - each value has one definition, which dominates its uses;
//! - the operands and results of primitives, calls, edges and returns have the right number and types.
//!
//! Intrinsics and probes are checked for the first two only.

use std::fmt;
use std::sync::LazyLock;

use crate::cfg::Cfg;
use crate::{
    AtomicOp, BinaryOp, Block, Condition, Conversion, Edge, EntityVec, Function, InstData, Kernel, Op, Terminator,
    Type, UnaryOp, Value,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError {
    pub function: String,
    pub block: Block,
    pub problem: String,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {} of {}", self.problem, self.block, self.function)
    }
}

impl std::error::Error for VerifyError {}

type Problem = (Block, String);

/// Turns on, in a release build, what debug builds always verify.
const VARIABLE: &str = "SOFTWARP_VERIFY_IR";

pub fn verify(kernel: &Kernel) -> Result<(), VerifyError> {
    for (func, function) in kernel.functions.iter() {
        Verifier { kernel: Some(kernel), function, is_entry: func == Kernel::ENTRY, types_accesses: true }.verify()?;
    }
    Ok(())
}

/// Whether IR is verified wherever it changes hands.
fn is_enabled() -> bool {
    static ENABLED: LazyLock<bool> = LazyLock::new(|| cfg!(debug_assertions) || std::env::var_os(VARIABLE).is_some());
    *ENABLED
}

/// For whoever takes a kernel that a tool may have rewritten. It does nothing unless verification is on.
#[track_caller]
pub fn assert_valid(kernel: &Kernel) {
    if is_enabled()
        && let Err(error) = verify(kernel)
    {
        panic!("invalid IR: {error}");
    }
}

/// Runs passes over a function. If verification is on, a pass that breaks the IR panics at the line that ran it.
pub struct Pipeline<'a> {
    function: &'a mut Function,
    verifies: bool,
    types_accesses: bool,
}

impl<'a> Pipeline<'a> {
    pub fn new(function: &'a mut Function) -> Self {
        let mut pipeline = Self { function, verifies: false, types_accesses: true };
        // No pass is to blame for what was wrong already. Lowering reports that as an error.
        pipeline.verifies = is_enabled() && pipeline.verify().is_ok();
        pipeline
    }

    /// Lets later passes give loads, stores and atomics other operands than the IR defines.
    pub fn allow_any_access(&mut self) {
        self.types_accesses = false;
    }

    #[track_caller]
    pub fn run<R>(&mut self, pass: impl FnOnce(&mut Function) -> R) -> R {
        let result = pass(self.function);
        if self.verifies
            && let Err(error) = self.verify()
        {
            panic!("a pass left invalid IR: {error}");
        }
        result
    }

    fn verify(&self) -> Result<(), VerifyError> {
        Verifier { kernel: None, function: self.function, is_entry: false, types_accesses: self.types_accesses }
            .verify()
    }
}

struct Verifier<'a> {
    /// Without it, what the function says of parameters, variables, locations and callees is taken on trust.
    kernel: Option<&'a Kernel>,
    function: &'a Function,
    is_entry: bool,
    types_accesses: bool,
}

fn require(holds: bool, block: Block, problem: impl FnOnce() -> String) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err((block, problem())) }
}

impl Verifier<'_> {
    fn verify(&self) -> Result<(), VerifyError> {
        self.run().map_err(|(block, problem)| VerifyError { function: self.function.name.clone(), block, problem })
    }

    fn kernel_has(&self, holds: impl FnOnce(&Kernel) -> bool) -> bool {
        self.kernel.is_none_or(holds)
    }

    fn run(&self) -> Result<(), Problem> {
        let function = self.function;
        require(!function.blocks.is_empty(), Function::ENTRY, || "there is no entry block".into())?;
        let places = self.definitions()?;
        let cfg = Cfg::new(function);
        let subtrees = cfg.dominator_subtrees();
        for &block in &cfg.order {
            let data = &function.blocks[block];
            let available = |value: Value, position: usize| {
                let dominates = places.get(value).copied().flatten().is_some_and(|(source, defined)| {
                    if source == block { defined < position } else { subtrees[source].contains(&subtrees[block].start) }
                });
                require(dominates, block, || format!("{value} is used where it is not defined"))
            };
            for (position, inst) in (1..).zip(data.insts.iter().map(|&inst| &function.insts[inst])) {
                inst.args.iter().try_for_each(|&arg| available(arg, position))?;
                let is_located = self.kernel_has(|kernel| kernel.locations.get(inst.loc).is_some());
                require(is_located, block, || format!("{} is unknown", inst.loc))?;
                require(self.is_well_typed(inst), block, || format!("`{}` is mistyped", inst.display(function)))?;
            }
            data.terminator.uses().try_for_each(|value| available(value, usize::MAX))?;
            require(self.terminator_is_well_typed(&data.terminator), block, || "the terminator is mistyped".into())?;
        }
        Ok(())
    }

    /// Each value's block and position, where the parameters are at 0.
    fn definitions(&self) -> Result<EntityVec<Value, Option<(Block, usize)>>, Problem> {
        let function = self.function;
        let mut places = EntityVec::filled(None, function.types.len());
        for (block, data) in function.blocks.iter() {
            let is_target = |target| target != Function::ENTRY && function.blocks.get(target).is_some();
            let edges_exist = data.terminator.edges().iter().all(|edge| is_target(edge.target));
            require(edges_exist, block, || "an edge leads to the entry block, or to none".into())?;
            let insts_exist = data.insts.iter().all(|&inst| function.insts.get(inst).is_some());
            require(insts_exist, block, || "an instruction does not exist".into())?;
            let results = data.insts.iter().map(|&inst| &function.insts[inst].results[..]);
            for (position, values) in std::iter::once(&data.params[..]).chain(results).enumerate() {
                for &value in values {
                    require(places.get(value) == Some(&None), block, || format!("{value} is defined twice"))?;
                    places[value] = Some((block, position));
                }
            }
        }
        Ok(places)
    }

    fn terminator_is_well_typed(&self, terminator: &Terminator) -> bool {
        let function = self.function;
        let own = match terminator {
            Terminator::Branch(condition, _) => function.types[*condition] == Type::Pred,
            Terminator::Return(_) => !self.is_entry,
            Terminator::Jump(_) | Terminator::Exit => true,
        };
        let matches =
            |edge: &Edge| types(function, &edge.args) == types(function, &function.blocks[edge.target].params);
        own && terminator.edges().iter().all(matches)
    }

    fn is_well_typed(&self, inst: &InstData) -> bool {
        use Type::{B32, B64, Pred};
        let args = types(self.function, &inst.args);
        let results = types(self.function, &inst.results);
        match (&inst.op, &args[..], &results[..]) {
            (Op::Const(bits), [], [ty]) => bits & !ty.mask() == 0,
            (&Op::Unary(op), &[a], &[r]) => a == r && unary_takes(op, a),
            (&Op::Binary(op), &[a, b], &[r]) => a == b && a == r && binary_takes(op, a),
            (Op::Fma, &[a, b, c], &[r]) => [a, b, c] == [r; 3] && r >= B32,
            (&Op::Compare(condition), &[a, b], [Pred]) => a == b && compare_takes(condition, a),
            (Op::Select, &[Pred, a, b], &[r]) => a == r && b == r,
            (&Op::Convert(conversion), &[from], &[to]) => converts(conversion, from, to),
            (&Op::Param(offset), [], [ty]) => self.kernel_has(|kernel| offset + ty.bytes() <= kernel.parameter_size()),
            (&Op::Address(var), [], &[ty]) => {
                self.kernel_has(|kernel| kernel.variables.get(var).is_some_and(|v| v.space.address_type() == ty))
            }
            (Op::Load(_) | Op::Store(_) | Op::Atomic(..), ..) => {
                !self.types_accesses || access_is_well_typed(&inst.op, &args, &results)
            }
            (&Op::Call(func), ..) => {
                self.kernel_has(|kernel| kernel.functions.get(func).is_some_and(|f| has_signature(f, &args, &results)))
            }
            (Op::Special(_) | Op::StackSave, [], [B32])
            | (Op::Alloca(_), [B32], [B32])
            | (Op::StackRestore, [B32], [])
            | (Op::Fence(..) | Op::Count(_), [], [])
            | (Op::CallIndirect, [B64, ..], _)
            | (Op::Intrinsic(_) | Op::Probe(_), ..) => true,
            _ => false,
        }
    }
}

fn types(function: &Function, values: &[Value]) -> smallvec::SmallVec<[Type; 16]> {
    values.iter().filter_map(|&value| function.types.get(value).copied()).collect()
}

fn has_signature(callee: &Function, args: &[Type], results: &[Type]) -> bool {
    let returns_results = |terminator: &Terminator| match terminator {
        Terminator::Return(values) => types(callee, values)[..] == *results,
        _ => true,
    };
    callee.blocks.get(Function::ENTRY).is_some_and(|entry| types(callee, &entry.params)[..] == *args)
        && callee.blocks.values().all(|block| returns_results(&block.terminator))
}

fn access_is_well_typed(op: &Op, args: &[Type], results: &[Type]) -> bool {
    let Some(access) = op.access() else { return false };
    let address = access.space.address_type();
    let bounds = &[address; 2][..if access.bounds.is_some() { 2 } else { 0 }];
    let Some(data) = args.strip_prefix(&[address]).and_then(|rest| rest.strip_suffix(bounds)) else { return false };
    let is_vector = |elements: &[Type]| {
        matches!(elements.len(), 1 | 2 | 4 | 8) && elements.iter().all(|&ty| ty == elements[0] && ty != Type::Pred)
    };
    match (op, results) {
        (Op::Load(_), _) => data.is_empty() && is_vector(results),
        (Op::Store(_), []) => is_vector(data),
        (Op::Atomic(_, AtomicOp::CompareExchange), &[ty]) => data == [ty, ty],
        (Op::Atomic(..), &[ty]) => data == [ty],
        _ => false,
    }
}

fn unary_takes(op: UnaryOp, ty: Type) -> bool {
    match op {
        UnaryOp::Not => true,
        UnaryOp::Abs | UnaryOp::PopCount | UnaryOp::LeadingZeros | UnaryOp::BitReverse => ty != Type::Pred,
        _ => ty >= Type::B32,
    }
}

fn binary_takes(op: BinaryOp, ty: Type) -> bool {
    use BinaryOp::{And, DotS, DotU, DotUS, FAdd, FDiv, FMax, FMin, FMul, FSub, Or, Xor};
    match op {
        And | Or | Xor => true,
        FAdd | FSub | FMul | FDiv | FMin | FMax => ty >= Type::B32,
        DotU | DotS | DotUS => ty == Type::B32,
        _ => ty != Type::Pred,
    }
}

fn compare_takes(condition: Condition, ty: Type) -> bool {
    use Condition::{Eq, LeS, LeU, LtS, LtU, Ne};
    ty >= Type::B32 || matches!(condition, Eq | Ne | LtU | LeU | LtS | LeS)
}

fn converts(conversion: Conversion, from: Type, to: Type) -> bool {
    use Type::{B16, B32, B64};
    match conversion {
        Conversion::ZeroExtend | Conversion::SignExtend => from < to,
        Conversion::Truncate => from > to && to != Type::Pred,
        Conversion::FloatToFloat => matches!((from, to), (B16 | B64, B32) | (B32, B16 | B64)),
        _ => from >= B32 && to >= B32,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, Emit, Loc};

    #[test]
    #[cfg_attr(not(debug_assertions), ignore = "verification is off")]
    #[should_panic(expected = "a pass left invalid IR: v0 is used where it is not defined")]
    fn a_pass_that_breaks_the_function_is_caught() {
        let mut function = Function::default();
        let entry = function.add_block(Loc(0));
        let mut builder = Builder::new(&mut function, Loc(0));
        let one = builder.constant(Type::B32, 1);
        builder.not(one);
        builder.append_to(entry);
        Pipeline::new(&mut function).run(|function| function.blocks[entry].insts.reverse());
    }
}
