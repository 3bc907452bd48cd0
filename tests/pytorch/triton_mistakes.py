"""Tests for pytest, all of which pass on a GPU. `check` fails those whose kernel has a mistake."""

import torch
import triton
import triton.language as tl


@triton.jit
def fill(target, length, MASKED: tl.constexpr):
    index = tl.arange(0, 1024)
    if MASKED:
        tl.store(target + index, 1.0, mask=index < length)
    else:
        tl.store(target + index, 1.0)  # planted: overrun


@triton.jit
def count(total):
    tl.store(total, tl.load(total) + 1)  # planted: race


def test_overrun():
    target = torch.empty(1000, device="cuda")  # planted: overrun
    fill[(1,)](target, 1000, MASKED=False)  # planted: overrun


def test_correct():
    fill[(1,)](torch.empty(1000, device="cuda"), 1000, MASKED=True)


def test_race():
    count[(4,)](torch.zeros(1, device="cuda"), num_warps=1)  # planted: race
