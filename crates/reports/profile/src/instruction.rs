//! What a PTX instruction adds to the counters, apart from the requests that depend on its addresses.

use softwarp_ptx::isa::{self, Cost, Decoded, Flow, Space, Synchronization, Type};

use crate::{Counter, Counters};

/// The kind of an instruction and its size, in 32 bits so that it can ride through a compiler's passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    kind: Kind,
    /// The machine instructions that it is likely to become.
    slots: u8,
    /// Operations for each lane. They fit 20 bits.
    operations: u32,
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
        let (kind, slots, operations) = match isa::candidates(opcode, modifiers).first() {
            Some(decoded) => price(decoded, guarded),
            None => (Kind::Other, 1, 0),
        };
        Self { kind, slots, operations }
    }

    pub fn to_bits(self) -> u32 {
        self.operations << 12 | u32::from(self.slots) << 4 | self.kind as u32
    }

    pub fn from_bits(bits: u32) -> Self {
        Self { kind: Kind::ALL[bits as usize % Kind::ALL.len()], slots: (bits >> 4) as u8, operations: bits >> 12 }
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

/// The kind, the slots and the operations that the table's class of cost comes to for an instruction's types.
fn price(decoded: &Decoded, guarded: bool) -> (Kind, u8, u32) {
    use Synchronization::{Arrival, Barrier, ClusterBarrier};
    let Decoded { form, modifiers, .. } = decoded;
    let is_wide = modifiers.types.iter().any(|ty| ty.bits == 64);
    let (float, parts) = modifiers.types.iter().find_map(|&ty| arithmetic(ty)).unwrap_or((Kind::Fp32, 1));
    let products = decoded.matrix_operations().unwrap_or(0);
    match form.cost {
        Cost::Free => (Kind::Free, 0, 0),
        Cost::Integer => (Kind::Integer, 1, 1),
        Cost::IntegerProduct => (Kind::Integer, if is_wide { 3 } else { 1 }, 1),
        // It fuses with the sum that makes an address of it.
        Cost::WideningProduct => (Kind::Integer, 0, 1),
        Cost::IntegerQuotient => (Kind::Integer, if is_wide { 40 } else { 16 }, 1),
        Cost::Float => (float, 1, parts),
        Cost::Fused => (float, 1, 2 * parts),
        Cost::Approximate | Cost::Rounded if float == Kind::Fp64 => (Kind::SpecialFp64, 14, 1),
        Cost::Rounded => (Kind::Special, 10, 1),
        // Without `ftz`, subnormal operands are scaled before and after.
        Cost::Approximate => (Kind::Special, if modifiers.has("ftz") { 1 } else { 4 }, parts),
        Cost::Conversion => conversion(decoded),
        Cost::Shuffle => (Kind::Shuffle, 1, 0),
        Cost::Texture => (Kind::Texture, 1, 0),
        Cost::Tensor => (Kind::Tensor, 1, products),
        Cost::TensorPair => (Kind::Tensor, 2, products),
        Cost::Other if form.flow == Flow::Branch && guarded => (Kind::Branch, 1, 0),
        Cost::Other if matches!(form.synchronization, Barrier | Arrival | ClusterBarrier) => (Kind::Barrier, 1, 0),
        // Parameters are operands of the instructions that use them.
        Cost::Other if decoded.accesses().any(|access| access.space == Space::Param) => (Kind::Free, 0, 0),
        Cost::Other => (Kind::Other, 1, 0),
    }
}

/// The arithmetic of a floating-point type, and the numbers that it packs.
fn arithmetic(ty: Type) -> Option<(Kind, u32)> {
    match ty.name {
        "f16" | "bf16" => Some((Kind::Fp16, 1)),
        "f16x2" | "bf16x2" => Some((Kind::Fp16, 2)),
        "f32" => Some((Kind::Fp32, 1)),
        "f32x2" => Some((Kind::Fp32, 2)),
        "f64" => Some((Kind::Fp64, 1)),
        _ => None,
    }
}

fn conversion(decoded: &Decoded) -> (Kind, u8, u32) {
    let modifiers = &decoded.modifiers;
    match modifiers.types.iter().map(|ty| ty.name).collect::<Vec<_>>()[..] {
        ["f64", "f32"] => (Kind::FloatToDouble, 1, 1),
        ["f32", "f64"] => (Kind::DoubleToFloat, 1, 1),
        ["f32", "f32"] if modifiers.has("sat") => (Kind::Free, 0, 0),
        _ if modifiers.types.iter().any(|&ty| arithmetic(ty).is_some()) => (Kind::Conversion, 1, 1),
        _ => (Kind::Integer, 1, 1),
    }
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
            ("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32", Counter::TensorFlops, 4 * 512),
            ("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc", Counter::TensorFlops, 65536),
            // One warp of the four.
            ("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16", Counter::TensorFlops, 524_288 / 4),
            ("wgmma.mma_async.sync.aligned.m64n256k256.s32.b1.b1.and.popc", Counter::TensorFlops, 8_388_608 / 4),
            ("ld.param.u64", Counter::WarpInstructions, 0),
            ("tex.2d.v4.f32.f32", Counter::TextureRequests, 1),
        ] {
            assert_eq!(counted(mnemonic)[counter], wanted, "{mnemonic}");
        }
    }
}
