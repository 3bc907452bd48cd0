//! Random functions must compute the same values before and after the passes. The engines cannot show a mistake here,
//! since both run what the passes leave. `SOFTWARP_FUZZ_CASES` sets how many functions are tried.

use fastrand::Rng;
use softwarp_ir::BinaryOp::{Add, And, DivU, MaxS, MinU, Mul, Or, RemU, Shl, ShrS, ShrU, Sub, Xor};
use softwarp_ir::passes::{LoweringFacts, optimize};
use softwarp_ir::{
    Access, Block, Condition, Conversion, Edge, EntityVec, Function, Kernel, Loc, Location, Op, Space, Terminator,
    Type, UnaryOp, Value, Var, Variable, eval, verify,
};

const INTEGERS: [Type; 4] = [Type::B8, Type::B16, Type::B32, Type::B64];
const SCRATCH_SIZE: u32 = 16;

struct Generator {
    random: Rng,
    function: Function,
    block: Block,
    /// The values that dominate the current block.
    values: Vec<Value>,
}

impl Generator {
    fn emit(&mut self, op: Op, args: &[Value], types: &[Type]) -> &[Value] {
        let inst = self.function.add_inst(op, args, types, Loc(0));
        self.function.blocks[self.block].insts.push(inst);
        &self.function.insts[inst].results
    }

    fn value(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        self.emit(op, args, &[ty])[0]
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }

    fn constant(&mut self, ty: Type) -> Value {
        let any = self.random.u64(..);
        let bits = self.pick(&[0, 1, 8, 16, 24, 32, 48, 64, 0xff, 0xff00, 0xffff_ffff, u64::MAX, any]);
        self.value(Op::Const(bits & ty.mask()), &[], ty)
    }

    /// Mostly a recent value, so that long chains form.
    fn operand(&mut self, ty: Type) -> Value {
        let skipped = self.random.usize(..3) * self.random.usize(..3);
        let recent = self.values.iter().rev().filter(|&&value| self.function.types[value] == ty);
        recent.copied().nth(skipped).unwrap_or_else(|| self.constant(ty))
    }

    fn resize(&mut self, value: Value, to: Type, extension: Conversion) -> Value {
        match self.function.types[value] {
            from if from == to => value,
            from => self.value(Op::Convert(if from < to { extension } else { Conversion::Truncate }), &[value], to),
        }
    }

    fn binary_with(&mut self, op: softwarp_ir::BinaryOp, a: Value, bits: u64) -> Value {
        let ty = self.function.types[a];
        let b = self.value(Op::Const(bits), &[], ty);
        self.value(Op::Binary(op), &[a, b], ty)
    }

    fn scratch_address(&mut self, ty: Type) -> Value {
        let base = self.value(Op::Address(Var(0)), &[], Type::B32);
        let offset = self.random.u32(..SCRATCH_SIZE / ty.bytes()) * ty.bytes();
        self.binary_with(Add, base, offset.into())
    }

    /// Some bits of `whole`, moved to a place that may be their own.
    fn moved_part(&mut self, whole: Value, part: Type) -> Value {
        let ty = self.function.types[whole];
        let [from, to] = [(); 2].map(|()| u64::from(self.random.u32(..2) * part.bits()));
        let lowered = self.binary_with(ShrU, whole, from);
        let narrow = self.resize(lowered, part, Conversion::ZeroExtend);
        let wide = self.resize(narrow, ty, Conversion::ZeroExtend);
        self.binary_with(Shl, wide, to)
    }

    fn step(&mut self) {
        let ty = self.pick(&INTEGERS);
        let other = self.pick(&INTEGERS);
        let a = self.operand(ty);
        let b = if self.random.bool() { self.constant(ty) } else { self.operand(ty) };
        let result = match self.random.u8(..12) {
            0..4 => {
                let op = self.pick(&[Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, DivU, RemU, MinU, MaxS]);
                let args = self.pick(&[[a, b], [a, b], [b, a]]);
                self.value(Op::Binary(op), &args, ty)
            }
            4..7 => {
                let extension = self.pick(&[Conversion::ZeroExtend, Conversion::SignExtend]);
                self.resize(a, other, extension)
            }
            7 => {
                let parts = [self.moved_part(a, other), self.moved_part(a, other)];
                self.value(Op::Binary(Or), &parts, ty)
            }
            8 => {
                let condition = self.pick(&[Condition::Eq, Condition::Ne, Condition::LtS]);
                let predicate = self.value(Op::Compare(condition), &[a, b], Type::Pred);
                let flip = self.random.u64(..2);
                self.binary_with(Xor, predicate, flip)
            }
            9 => {
                let args = [self.operand(Type::Pred), self.constant(ty), b];
                self.value(Op::Select, &args, ty)
            }
            10 => {
                let address = self.scratch_address(ty);
                self.emit(Op::Store(Access::plain(Space::Local)), &[address, a], &[]);
                self.value(Op::Unary(UnaryOp::Not), &[a], ty)
            }
            _ => {
                let address = self.scratch_address(ty);
                self.value(Op::Load(Access::plain(Space::Local)), &[address], ty)
            }
        };
        self.emit(Op::Probe(0), &[result], &[]);
        self.values.push(result);
    }

    fn sequence(&mut self, depth: u32) {
        for _ in 0..self.random.u8(..16) {
            if depth > 0 && self.random.u8(..8) == 0 { self.diamond(depth - 1) } else { self.step() }
        }
    }

    fn diamond(&mut self, depth: u32) {
        let [left, right, after] = [(); 3].map(|()| self.function.add_block(Loc(0)));
        let condition = self.operand(Type::Pred);
        let ty = self.pick(&INTEGERS);
        self.function.blocks[self.block].terminator = Terminator::Branch(condition, [left, right].map(Edge::to));
        let dominating = self.values.len();
        for side in [left, right] {
            self.block = side;
            self.sequence(depth);
            let args = vec![self.operand(ty)];
            self.function.blocks[self.block].terminator = Terminator::Jump(Edge { target: after, args });
            self.values.truncate(dominating);
        }
        self.block = after;
        self.values.push(self.function.add_param(after, ty));
    }
}

fn generate(seed: u64) -> Function {
    let mut function = Function::default();
    let block = function.add_block(Loc(0));
    let values = INTEGERS.map(|ty| function.add_param(block, ty)).into();
    let mut generator = Generator { random: Rng::with_seed(seed), function, block, values };
    for _ in 0..4 {
        generator.sequence(2);
    }
    generator.function
}

/// The values that reach the probes.
fn run(function: &Function, seed: u64) -> Vec<u64> {
    let mut random = Rng::with_seed(seed);
    let mut scratch = [0; SCRATCH_SIZE as usize];
    let mut probed = Vec::new();
    let mut values = EntityVec::filled(0, function.types.len());
    let mut block = &function.blocks[Function::ENTRY];
    for &param in block.params.iter() {
        values[param] = random.u64(..) & function.types[param].mask();
    }
    loop {
        for inst in block.insts.iter().map(|&inst| &function.insts[inst]) {
            let args: Vec<u64> = inst.args.iter().map(|&arg| values[arg]).collect();
            let last_type = |values: &[Value]| values.last().map_or(Type::B32, |&value| function.types[value]);
            let operand = last_type(&inst.args);
            let result = last_type(&inst.results);
            let bytes = |ty: Type| args[0] as usize..(args[0] + u64::from(ty.bytes())) as usize;
            match inst.op {
                Op::Probe(_) => probed.push(args[0]),
                Op::Address(_) => values[inst.results[0]] = 0,
                Op::Store(_) => scratch[bytes(operand)].copy_from_slice(&args[1].to_le_bytes()[..bytes(operand).len()]),
                Op::Load(_) => {
                    values[inst.results[0]] = scratch[bytes(result)].iter().rfold(0, |all, &b| all << 8 | u64::from(b));
                }
                _ => values[inst.results[0]] = eval::primitive(&inst.op, operand, result, &args).unwrap(),
            }
        }
        let edge = match &block.terminator {
            Terminator::Jump(edge) => edge,
            Terminator::Branch(condition, edges) => &edges[usize::from(values[*condition] == 0)],
            Terminator::Return(_) | Terminator::Exit => return probed,
        };
        block = &function.blocks[edge.target];
        let args: Vec<u64> = edge.args.iter().map(|&arg| values[arg]).collect();
        for (&param, arg) in block.params.iter().zip(args) {
            values[param] = arg;
        }
    }
}

fn kernel(function: Function) -> Kernel {
    let scratch = Variable { name: "scratch".into(), space: Space::Local, offset: 0, size: Some(SCRATCH_SIZE.into()) };
    Kernel {
        functions: vec![function].into(),
        variables: vec![scratch].into(),
        locations: vec![Location::default()].into(),
        ..Kernel::default()
    }
}

#[test]
fn the_passes_keep_every_value() {
    let cases = std::env::var("SOFTWARP_FUZZ_CASES").map_or(200, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let original = kernel(generate(seed));
        let mut function = original.entry().clone();
        optimize(
            &mut function,
            &LoweringFacts { promotable: vec![(Var(0), SCRATCH_SIZE)], ..LoweringFacts::default() },
        );
        let optimized = kernel(function);
        assert_eq!(verify(&optimized), Ok(()), "seed {seed}");
        assert!(optimized.entry().instructions().all(|inst| inst.op.access().is_none()), "seed {seed}");
        for inputs in 0..4 {
            let same = run(original.entry(), inputs) == run(optimized.entry(), inputs);
            assert!(same, "seed {seed} turns\n{original}into\n{optimized}");
        }
    }
}

#[test]
fn the_verifier_names_what_is_wrong() {
    let problem = |op: Op, arg: Value, result: Type| {
        let mut function = Function::default();
        let block = function.add_block(Loc(0));
        function.add_param(block, Type::B32);
        let inst = function.add_inst(op, &[arg], &[result], Loc(0));
        function.blocks[block].insts.push(inst);
        verify(&kernel(function)).unwrap_err().problem
    };
    assert_eq!(problem(Op::Unary(UnaryOp::Not), Value(1), Type::B32), "v1 is used where it is not defined");
    assert_eq!(problem(Op::Unary(UnaryOp::Not), Value(0), Type::B64), "`v1: b64 = not v0` is mistyped");
    let load = Op::Load(Access::plain(Space::Global));
    assert_eq!(problem(load, Value(0), Type::B8), "`v1: b8 = load.global v0` is mistyped");
}
