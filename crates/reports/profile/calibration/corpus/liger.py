"""Layers from Liger Kernel, a public library of Triton kernels for training language models."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from corpus import Cases, held_out, main, random, tuning
from liger_kernel.ops import geglu, layer_norm, rms_norm, rope, softmax, swiglu

TOKENS = 4096


def activations(count: int) -> Iterator[tuple[int, torch.Tensor]]:
    for width in (768, 8192):
        yield width, random(count, TOKENS, width, dtype=torch.bfloat16)


@tuning
def liger_rms_norm() -> Cases:
    for width, (x, weights) in activations(2):
        for casting in ("llama", "gemma"):
            yield casting, width, partial(rms_norm.rms_norm_forward, x, weights[0], 1e-6, 0.0, casting, None)


@tuning
def liger_swiglu() -> Cases:
    for width, (gate, up, gradient) in activations(3):
        yield "forward", width, partial(swiglu.swiglu_forward, gate, up)
        yield "backward", width, partial(swiglu.swiglu_backward, gate, up, gradient)


@held_out
def liger_layer_norm() -> Cases:
    for width, (x, weights) in activations(2):
        yield "forward", width, partial(layer_norm.layer_norm_forward, x, weights[0], weights[1], 1e-5)


@tuning
def liger_softmax() -> Cases:
    for width, (x, gradient) in activations(2):
        y, *settings = softmax._softmax_forward(x)
        yield "forward", width, partial(softmax._softmax_forward, x)
        yield "backward", width, partial(softmax._softmax_backward, gradient, y, *settings)


@tuning
def liger_rope() -> Cases:
    for heads in (8, 64):
        queries, keys = random(2, 1, TOKENS, heads, 128, dtype=torch.bfloat16).transpose(2, 3)
        cosines, sines = random(2, 1, TOKENS, 128, dtype=torch.bfloat16)
        yield "forward", heads, partial(rope.rope_forward, queries, keys, cosines, sines)


@held_out
def liger_geglu() -> Cases:
    for width, (gate, up, gradient) in activations(3):
        yield "forward", width, partial(geglu.geglu_forward, gate, up)
        yield "backward", width, partial(geglu.geglu_backward, gate, up, gradient)


if __name__ == "__main__":
    main()
