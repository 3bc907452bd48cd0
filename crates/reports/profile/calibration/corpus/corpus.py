"""Runs the programs of the corpus that are written in Python. `main.cu` describes the command line and the rows."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Iterator

import torch
import triton

Work = Callable[[], object]
# The version, the size and the work of each case.
Cases = Iterator[tuple[str, int, Work]]
Program = Callable[[], Cases]

REPEATS = 21
# The card spins for so many cycles while Python submits the work, whose time would otherwise be the host's.
HEAD_START = 2_000_000

programs: list[tuple[str, Program]] = []


def tuning(program: Program) -> None:
    programs.append(("tuning", program))


def held_out(program: Program) -> None:
    programs.append(("held-out", program))


def random(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    """Numbers from -0.5 to 0.5."""
    return (torch.rand(shape) - 0.5).to(dtype).cuda()


@triton.jit
def case_border() -> None:
    pass


def between_borders(work: Work) -> None:
    """The work is queued behind the first, as it is behind the head start when it is timed."""
    case_border[1,]()
    work()
    case_border[1,]()
    torch.cuda.synchronize()


def device_us(work: Work) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(HEAD_START)
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return 1000 * start.elapsed_time(stop)


def measure(mode: str, work: Work) -> float:
    if mode == "once":
        between_borders(work)
        return 0
    work()
    if mode == "time":
        return statistics.median(device_us(work) for _ in range(REPEATS))
    torch.cuda.profiler.start()
    between_borders(work)
    torch.cuda.profiler.stop()
    return 0


def main() -> None:
    mode, *words = sys.argv[1:] or ["time"]
    torch.manual_seed(0)
    print("set", "program", "version", "size", "us", sep="\t", flush=True)
    for kind, program in programs:
        if {kind, program.__name__, "even"}.issuperset(words):
            for version, size, work in program():
                print(kind, program.__name__, version, size, f"{measure(mode, work):.2f}", sep="\t", flush=True)
