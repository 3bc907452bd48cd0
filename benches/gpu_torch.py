"""Times a 2048³ product in Triton and a training step of a small transformer, in milliseconds. `gpu.sh` runs it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl

SIDE = 2048
TILE = 128


@triton.jit
def product(left, right, result, side, TILE: tl.constexpr, STEP: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, side, STEP):
        depth = start + tl.arange(0, STEP)
        total += tl.dot(tl.load(left + rows * side + depth[None, :]), tl.load(right + depth[:, None] * side + columns))
    tl.store(result + rows * side + columns, total.to(tl.float16))


def median_ms(work: Callable[[], object]) -> float:
    """Of 51 runs, each waited for, after three to warm up."""
    times = []
    for _ in range(54):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[3:])


def time_product() -> float:
    left, right = torch.randn(2, SIDE, SIDE, device="cuda", dtype=torch.float16)
    result = torch.empty_like(left)
    grid = (SIDE // TILE, SIDE // TILE)
    ms = median_ms(lambda: product[grid](left, right, result, SIDE, TILE=TILE, STEP=64, num_warps=8, num_stages=3))
    torch.testing.assert_close(result, left @ right, atol=0.2, rtol=1e-2)
    return ms


def time_training() -> float:
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16, 128, 256, device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    return median_ms(step)


print(f"triton_product ms={time_product():.3f} ok", flush=True)
print(f"training_step ms={time_training():.3f} ok")
