"""A Triton kernel whose store lacks its mask. A GPU prints the right answer; `softwarp check` finds the overrun."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(numbers, scaled, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(numbers + offsets, mask=offsets < count, other=0.0)
    tl.store(scaled + offsets, 3 * values)


numbers = torch.ones(500, device="cuda")
scaled = torch.empty_like(numbers)
scale[(4,)](numbers, scaled, 500, BLOCK=128)
print(scaled.sum().item())
