//! `mov`: copies, and packs or unpacks vectors.

use softwarp_ir::Value;
use softwarp_ptx::Scalar;

use crate::{Context, Error, Instruction, Opcodes, Result, width};

pub(crate) const OPCODES: Opcodes = &[("mov", mov)];

fn mov(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let count = inst.vector();
    let ty = inst.ty()?;
    let [d, a] = inst.operands()?;
    if count > 1 {
        return cx.write_vector(d, ty, &cx.read_vector(a, ty, count)?);
    }
    // A `.b128` is two words, and any other type is one.
    let words = match cx.length(a) {
        1 if ty == Scalar::B128 => cx.read_b128(a)?.to_vec(),
        1 => vec![cx.read(a, ty)?],
        length => {
            let part = part_type(ty, length)?;
            let per_word = (width(ty).bits() / part.bits()) as usize;
            cx.read_vector(a, part, length)?.chunks(per_word).map(|parts| cx.pack(parts, width(ty))).collect()
        }
    };
    match (cx.length(d), &words[..]) {
        (1, &[word]) => cx.write(d, ty, word),
        (1, &[low, high]) => cx.write_b128(d, [low, high]),
        (length, _) => {
            let part = part_type(ty, length)?;
            let parts: Vec<Value> = words.iter().flat_map(|&word| cx.unpack(word, width(part))).collect();
            cx.write_vector(d, part, &parts)
        }
    }
}

fn part_type(whole: Scalar, count: usize) -> Result<Scalar> {
    let parts = [Scalar::B8, Scalar::B16, Scalar::B32, Scalar::B64];
    let part = parts.into_iter().find(|part| part.bits() as usize * count == whole.bits() as usize);
    part.ok_or_else(|| Error::malformed(format!("a {whole} value does not split into {count} parts")))
}
