"""A product, a softmax and causal attention, on the device that the argument names. Prints their times as JSON."""

import json
import sys
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl

DEVICE = sys.argv[1]


@triton.jit
def product(left, right, result, SIDE: tl.constexpr, TILE: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, SIDE, 32):
        inner = start + tl.arange(0, 32)
        total += tl.dot(tl.load(left + rows * SIDE + inner[None, :]), tl.load(right + inner[:, None] * SIDE + columns))
    tl.store(result + rows * SIDE + columns, total)


@triton.jit
def softmax(scores, result, width, BLOCK: tl.constexpr):
    inside = tl.arange(0, BLOCK) < width
    places = tl.program_id(0) * width + tl.arange(0, BLOCK)
    row = tl.load(scores + places, mask=inside, other=float("-inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(result + places, powers / tl.sum(powers, 0), mask=inside)


@triton.jit
def attention(queries, keys, values, result, LENGTH: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr):
    head = tl.program_id(1) * LENGTH * WIDTH + tl.arange(0, WIDTH)[None, :]
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    query = tl.load(queries + head + rows[:, None] * WIDTH)
    highest = tl.full((TILE,), float("-inf"), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        columns = start + tl.arange(0, TILE)
        scores = tl.dot(query, tl.trans(tl.load(keys + head + columns[:, None] * WIDTH))) * WIDTH**-0.5
        scores = tl.where(rows[:, None] >= columns[None, :], scores, float("-inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        powers = tl.exp(scores - higher[:, None])
        fading = tl.exp(highest - higher)
        weight = weight * fading + tl.sum(powers, 1)
        value = tl.load(values + head + columns[:, None] * WIDTH)
        total = total * fading[:, None] + tl.dot(powers.to(tl.float16), value)
        highest = higher
    tl.store(result + head + rows[:, None] * WIDTH, total / weight[:, None])


def timed(launch: Callable[[torch.Tensor], object], expected: torch.Tensor) -> float:
    """The best of three launches after the first, in milliseconds. The result must be right."""
    result = torch.empty_like(expected)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        launch(result)
        result.view(-1)[0].item()
        seconds.append(time.perf_counter() - start)
    torch.testing.assert_close(result, expected, atol=1e-2, rtol=1e-2)
    return 1000 * min(seconds[1:])


left, right = torch.randn(2, 512, 512, device=DEVICE).half()
scores = torch.randn(1024, 1000, device=DEVICE)
qkv = torch.randn(3, 4, 512, 64, device=DEVICE).half()
attended = torch.nn.functional.scaled_dot_product_attention(*qkv.float(), is_causal=True)
times = {
    "product": timed(lambda out: product[(8, 8)](left, right, out, SIDE=512, TILE=64), left.float() @ right.float()),
    "softmax": timed(lambda out: softmax[(1024,)](scores, out, 1000, BLOCK=1024), scores.softmax(1)),
    "attention": timed(lambda out: attention[(8, 4)](*qkv, out, LENGTH=512, WIDTH=64, TILE=64), attended),
}
print(json.dumps(times))
