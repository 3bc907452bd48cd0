"""Times three Triton kernels under `softwarp run` and in Triton's own interpreter, and prints the ratios.

Usage: python benches/python/against_interpreter.py SOFTWARP, with a Python that has PyTorch and Triton.
Each time is the best of three warm launches, so neither side's compiler is in it.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

KERNELS = Path(__file__).with_name("kernels.py")


def times(command: list[str], **variables: str) -> dict[str, float]:
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


ours = times([sys.argv[1], "run", "--device", "cpu", sys.executable, str(KERNELS), "cuda"])
theirs = times([sys.executable, str(KERNELS), "cpu"], TRITON_INTERPRET="1")
print(f"{'kernel':12}{'softwarp, ms':>14}{'interpreter, ms':>18}{'ratio':>8}")
for name, milliseconds in ours.items():
    print(f"{name:12}{milliseconds:14.1f}{theirs[name]:18.1f}{theirs[name] / milliseconds:8.1f}")
