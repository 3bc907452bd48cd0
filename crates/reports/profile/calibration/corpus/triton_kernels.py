"""Kernels in Triton, each with several of the configurations that an autotuner would try."""

from __future__ import annotations

from functools import partial

import torch
import triton
import triton.language as tl
from corpus import Cases, held_out, main, random, tuning
from triton.tools.tensor_descriptor import TensorDescriptor

M = 1 << 20
DEPTH = 2048


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@tuning
def add() -> Cases:
    for count in (2 * M, 32 * M):
        x, y, out = random(3, count)
        for block in (128, 1024, 8192):
            yield f"blocks_of_{block}", count, partial(add_kernel[count // block,], x, y, out, count, block)


@triton.jit
def product_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    side: tl.tensor,
    depth: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, depth, STEP):
        k = start + tl.arange(0, STEP)
        sums = tl.dot(tl.load(a + rows * depth + k[None, :]), tl.load(b + k[:, None] * side + columns), sums)
    tl.store(c + rows * side + columns, sums.to(c.dtype.element_ty))


def products(dtype: torch.dtype, configurations: list[tuple[int, int, int, int, int]]) -> Cases:
    for side in (1024, 4096):
        a, b, c = random(side, DEPTH, dtype=dtype), random(DEPTH, side, dtype=dtype), random(side, side, dtype=dtype)
        for rows, columns, step, warps, stages in configurations:
            launch = partial(product_kernel[side // rows, side // columns], num_warps=warps, num_stages=stages)
            name = f"{rows}x{columns}x{step}_w{warps}_s{stages}"
            yield name, side, partial(launch, a, b, c, side, DEPTH, rows, columns, step)


@tuning
def half_product() -> Cases:
    small = [(32, 32, 32, 2, 3), (64, 64, 32, 4, 4), (64, 128, 64, 4, 4)]
    return products(torch.float16, [*small, (128, 128, 64, 4, 1), (128, 128, 64, 8, 3), (128, 256, 64, 8, 3)])


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    head = tl.program_id(1) * length * WIDTH
    across = tl.arange(0, WIDTH)
    own = head + (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * WIDTH + across[None, :]
    queries = tl.load(q + own)
    largest = tl.full((ROWS,), -1e30, tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    sums = tl.zeros((ROWS, WIDTH), tl.float32)
    for start in range(0, length, STEP):
        others = head + (start + tl.arange(0, STEP))[:, None] * WIDTH + across[None, :]
        scores = tl.dot(queries, tl.trans(tl.load(k + others))) * 0.18
        raised = tl.maximum(largest, tl.max(scores, 1))
        weights = tl.exp2(scores - raised[:, None])
        fading = tl.exp2(largest - raised)
        total = total * fading + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + others), sums * fading[:, None])
        largest = raised
    tl.store(out + own, (sums / total[:, None]).to(tl.float16))


@held_out
def attention() -> Cases:
    for length, width in ((1024, 64), (2048, 128)):
        tensors = random(4, 32, length, width)
        for rows, step, warps, stages in ((16, 32, 2, 2), (64, 32, 4, 1), (64, 64, 4, 3), (128, 64, 8, 3)):
            launch = partial(attention_kernel[length // rows, 32], num_warps=warps, num_stages=stages)
            yield f"{rows}x{step}_w{warps}_s{stages}", length, partial(launch, *tensors, length, rows, step, width)


@triton.jit
def softmax_kernel(x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr) -> None:
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    values = tl.load(x + at).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(out + at, weights / tl.sum(weights))


@tuning
def row_softmax() -> Cases:
    for width in (256, 4096):
        x, out = random(2, 8192, width)
        for warps in (1, 4, 16):
            yield f"{warps}_warps", width, partial(softmax_kernel[8192,], x, out, width, num_warps=warps)


@triton.jit
def described_kernel(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    depth: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    top, left = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, depth, 64):
        sums = tl.dot(a.load([top, start]), b.load([left, start]).T, sums)
    c.store([top, left], sums.to(tl.float16))


@tuning
def tma_product() -> Cases:
    for side in (1024, 4096):
        tensors = [*random(2, side, DEPTH), random(side, side)]
        for rows, columns, warps, stages in ((64, 64, 4, 2), (128, 128, 4, 4), (128, 256, 8, 3)):
            maps = map(TensorDescriptor.from_tensor, tensors, ([rows, 64], [columns, 64], [rows, columns]))
            launch = partial(described_kernel[side // rows, side // columns], num_warps=warps, num_stages=stages)
            yield f"{rows}x{columns}_s{stages}", side, partial(launch, *maps, DEPTH, rows, columns)


@triton.jit
def transpose_kernel(x: tl.tensor, out: tl.tensor, side: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    tl.store(out + columns * side + rows, tl.load(x + rows * side + columns))


@held_out
def tile_transpose() -> Cases:
    for side in (2048, 8192):
        x, out = random(2, side, side)
        for rows, columns in ((2, 256), (16, 16), (64, 64)):
            launch = transpose_kernel[side // rows, side // columns]
            yield f"{rows}x{columns}", side, partial(launch, x, out, side, rows, columns)


@tuning
def float_product() -> Cases:
    return products(torch.float32, [(32, 32, 32, 4, 2), (64, 64, 32, 4, 3), (128, 128, 32, 8, 3)])


@triton.jit
def dropout_kernel(x: tl.tensor, out: tl.tensor, seed: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.where(tl.rand(seed, at) > 0.1, tl.load(x + at) / 0.9, 0))


@tuning
def dropout() -> Cases:
    for count in (2 * M, 32 * M):
        x, out = random(2, count)
        for block in (128, 2048):
            yield f"blocks_of_{block}", count, partial(dropout_kernel[count // block,], x, out, 7, block)


@triton.jit
def dequantising_kernel(
    packed: tl.tensor,
    scales: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    sums = tl.zeros((ROWS, STEP), tl.float32)
    for start in range(0, width, STEP):
        columns = (start + tl.arange(0, STEP))[None, :]
        sums += tl.load(packed + rows[:, None] * width + columns).to(tl.float32) * tl.load(x + columns)
    tl.store(out + rows, tl.sum(sums, 1) * tl.load(scales + rows))


@held_out
def byte_weights() -> Cases:
    for side in (4096, 12288):
        packed = torch.randint(-128, 128, (side, side), dtype=torch.int8).cuda()
        vectors = random(3, side)
        for rows, step in ((1, 256), (8, 512), (64, 64)):
            yield (
                f"{rows}x{step}",
                side,
                partial(dequantising_kernel[side // rows,], packed, *vectors, side, rows, step),
            )


if __name__ == "__main__":
    main()
