//! What a PTX instruction adds to the counters, apart from the requests that depend on its addresses.

use crate::{Counter, Counters};

/// The kind of an instruction and its size, in 32 bits so that it can ride through a compiler's passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    kind: Kind,
    /// The machine instructions that it is likely to become.
    slots: u8,
    /// Operations for each lane.
    operations: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Moves and the like, which the assembler folds into their users.
    Free,
    Other,
    Integer,
    Fp16,
    Fp32,
    Fp64,
    Tensor,
    Special,
    SpecialFp64,
    Conversion,
    FloatToDouble,
    DoubleToFloat,
    Branch,
    Barrier,
    Shuffle,
    Texture,
}

impl Kind {
    const ALL: [Self; 16] = {
        use Kind::*;
        [
            Free,
            Other,
            Integer,
            Fp16,
            Fp32,
            Fp64,
            Tensor,
            Special,
            SpecialFp64,
            Conversion,
            FloatToDouble,
            DoubleToFloat,
            Branch,
            Barrier,
            Shuffle,
            Texture,
        ]
    };
}

impl Class {
    /// Classifies an instruction by its opcode and its modifiers, both without dots.
    pub fn of(opcode: &str, modifiers: &[&str], guarded: bool) -> Self {
        let has = |modifier: &str| modifiers.contains(&modifier);
        let float = modifiers.iter().rev().find_map(|&modifier| float_type(modifier));
        let wide = has("s64") || has("u64") || has("b64");
        let (kind, slots, operations) = match (opcode, float) {
            ("mov" | "cvta" | "ret" | "exit" | "call", _) | ("neg" | "abs", Some(_)) => (Kind::Free, 0, 0),
            ("ld" | "st", _) if modifiers.iter().any(|modifier| modifier.starts_with("param")) => (Kind::Free, 0, 0),
            ("add" | "sub" | "mul", Some((kind, parts))) => (kind, 1, parts),
            ("fma" | "mad", Some((kind, parts))) => (kind, 1, 2 * parts),
            ("div" | "rcp" | "sqrt" | "rsqrt", Some((Kind::Fp64, _))) => (Kind::SpecialFp64, 14, 1),
            ("div" | "rcp" | "sqrt", Some(_)) if !has("approx") && !has("full") => (Kind::Special, 10, 1),
            ("div" | "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh", Some((_, parts))) => {
                // Without `ftz`, subnormal operands are scaled before and after.
                (Kind::Special, if has("ftz") { 1 } else { 4 }, parts)
            }
            ("div" | "rem", None) => (Kind::Integer, if wide { 40 } else { 16 }, 1),
            ("cvt", _) => conversion(modifiers),
            ("bra" | "brx", _) if guarded => (Kind::Branch, 1, 0),
            ("bar" | "barrier", _) if !has("warp") => (Kind::Barrier, 1, 0),
            ("shfl" | "redux" | "match", _) => (Kind::Shuffle, 1, 0),
            ("tex" | "tld4" | "suld" | "sust" | "sured", _) => (Kind::Texture, 1, 0),
            ("mma", _) => (Kind::Tensor, 1, tensor_flops(modifiers, 32)),
            ("wmma", _) if has("mma") => (Kind::Tensor, 2, tensor_flops(modifiers, 32)),
            ("wgmma", _) if has("mma_async") => (Kind::Tensor, 1, tensor_flops(modifiers, 128)),
            // A widening product fuses with the sum that makes an address of it.
            ("mul", None) if has("wide") => (Kind::Integer, 0, 1),
            ("and" | "or" | "xor" | "not", None) if has("pred") => (Kind::Free, 0, 0),
            ("mul" | "mad", None) if wide => (Kind::Integer, 3, 1),
            (
                "add" | "sub" | "mul" | "mad" | "addc" | "subc" | "madc" | "mul24" | "mad24" | "sad" | "dp2a" | "dp4a"
                | "min" | "max" | "abs" | "neg" | "and" | "or" | "xor" | "not" | "shl" | "shr" | "shf" | "lop3"
                | "prmt" | "bfe" | "bfi" | "bfind" | "popc" | "clz" | "brev",
                None,
            ) => (Kind::Integer, 1, 1),
            _ => (Kind::Other, 1, 0),
        };
        Self { kind, slots, operations }
    }

    pub fn to_bits(self) -> u32 {
        u32::from(self.operations) << 16 | u32::from(self.slots) << 8 | self.kind as u32
    }

    pub fn from_bits(bits: u32) -> Self {
        Self {
            kind: Kind::ALL[bits as usize % Kind::ALL.len()],
            slots: (bits >> 8) as u8,
            operations: (bits >> 16) as u16,
        }
    }

    pub fn is_conditional_branch(self) -> bool {
        self.kind == Kind::Branch
    }

    /// Counts `warps` executions of the instruction, in which `lanes` lanes took part in all.
    pub fn count(self, warps: u64, lanes: u64, counters: &mut Counters) {
        use Counter::*;
        let slots = u64::from(self.slots) * warps;
        let operations = u64::from(self.operations) * lanes;
        let own: &[(Counter, u64)] = match self.kind {
            Kind::Free => return,
            Kind::Other => &[],
            Kind::Integer => &[(IntegerOperations, operations)],
            Kind::Fp16 => &[(Fp16Flops, operations)],
            Kind::Fp32 => &[(Fp32Flops, operations)],
            Kind::Fp64 => &[(Fp64Flops, operations), (Fp64Slots, slots)],
            Kind::Tensor => &[(TensorFlops, operations)],
            Kind::Special => &[(SpecialOperations, operations), (SpecialSlots, warps)],
            Kind::SpecialFp64 => &[(SpecialOperations, operations), (SpecialSlots, warps), (Fp64Slots, slots)],
            Kind::Conversion => &[(Conversions, operations), (SpecialSlots, warps)],
            Kind::FloatToDouble => &[(Conversions, operations), (FloatToDouble, operations), (SpecialSlots, warps)],
            Kind::DoubleToFloat => &[(Conversions, operations), (DoubleToFloat, operations), (SpecialSlots, warps)],
            Kind::Branch => &[(Branches, warps)],
            Kind::Barrier => &[(Barriers, warps)],
            Kind::Shuffle => &[(Shuffles, warps)],
            Kind::Texture => &[(TextureRequests, warps)],
        };
        let common = [(WarpInstructions, warps), (ThreadInstructions, lanes), (IssueSlots, slots)];
        for &(counter, value) in own.iter().chain(&common) {
            counters[counter] += value;
        }
    }
}

/// The arithmetic of a floating-point type, and the numbers that it packs.
fn float_type(modifier: &str) -> Option<(Kind, u16)> {
    match modifier {
        "f16" | "bf16" => Some((Kind::Fp16, 1)),
        "f16x2" | "bf16x2" => Some((Kind::Fp16, 2)),
        "f32" => Some((Kind::Fp32, 1)),
        "f64" => Some((Kind::Fp64, 1)),
        _ => None,
    }
}

fn conversion(modifiers: &[&str]) -> (Kind, u8, u16) {
    if modifiers.ends_with(&["f64", "f32"]) {
        (Kind::FloatToDouble, 1, 1)
    } else if modifiers.ends_with(&["f32", "f64"]) {
        (Kind::DoubleToFloat, 1, 1)
    } else if modifiers.ends_with(&["sat", "f32", "f32"]) {
        (Kind::Free, 0, 0)
    } else if modifiers.iter().any(|modifier| float_type(modifier).is_some()) {
        (Kind::Conversion, 1, 1)
    } else {
        (Kind::Integer, 1, 1)
    }
}

/// Each of `threads` threads' share of the product whose shape a modifier such as `m16n8k16` gives.
fn tensor_flops(modifiers: &[&str], threads: u32) -> u16 {
    let volume = modifiers.iter().find_map(|modifier| {
        let sides = modifier.strip_prefix('m')?.split(['n', 'k']).map(|side| side.parse::<u8>().ok().map(u32::from));
        sides.take(3).product::<Option<u32>>()
    });
    u16::try_from(2 * volume.unwrap_or(0) / threads).unwrap_or(u16::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(mnemonic: &str) -> Counters {
        let parts: Vec<&str> = mnemonic.split('.').collect();
        let class = Class::of(parts[0], &parts[1..], false);
        assert_eq!(Class::from_bits(class.to_bits()), class);
        let mut counters = Counters::default();
        class.count(1, 32, &mut counters);
        counters
    }

    #[test]
    fn operations_are_counted_by_type() {
        for (mnemonic, counter, wanted) in [
            ("add.rn.f32", Counter::Fp32Flops, 32),
            ("fma.rm.f32", Counter::Fp32Flops, 64),
            ("ex2.approx.ftz.f32", Counter::Fp32Flops, 0),
            ("div.rn.f32", Counter::SpecialOperations, 32),
            ("fma.rn.f16x2", Counter::Fp16Flops, 128),
            ("mul.f64", Counter::Fp64Flops, 32),
            ("mad.lo.s32", Counter::IntegerOperations, 32),
            ("cvt.rn.f32.f64", Counter::DoubleToFloat, 32),
            ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", Counter::TensorFlops, 4096),
            ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", Counter::TensorFlops, 8192),
            ("ld.param.u64", Counter::WarpInstructions, 0),
            ("tex.2d.v4.f32.f32", Counter::TextureRequests, 1),
        ] {
            assert_eq!(counted(mnemonic)[counter], wanted, "{mnemonic}");
        }
    }
}
