#!/usr/bin/env python3
"""Records a part of the corpus on the GPU of this machine.

usage: record.py times COMMAND... > h100/PART_times.tsv
       record.py counters COMMAND... > h100/PART_counters.tsv

COMMAND runs that part, as README.md says. The counters need ncu on PATH, and are of one step of each case.
"""

from __future__ import annotations

import csv
import itertools
import subprocess
import sys
import tempfile

METRICS = {
    "instructions": "smsp__inst_executed.sum",
    "alu_instructions": "smsp__inst_executed_pipe_alu.sum",
    "special_instructions": "smsp__inst_executed_pipe_xu.sum",
    "fp64_instructions": "smsp__inst_executed_pipe_fp64.sum",
    "l1_wavefronts": "l1tex__data_pipe_lsu_wavefronts.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "l2_load_sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_written_bytes": "dram__bytes_write.sum",
    "cycles": "sm__cycles_elapsed.max",
}


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def counters(command: list[str]) -> None:
    with tempfile.NamedTemporaryFile(suffix=".ncu-rep") as report:
        # Replaying the whole program, with its caches left alone, counts each launch as it runs when it is timed.
        replay = ["--replay-mode", "application", "--cache-control", "none", "--clock-control", "none"]
        options = ["--profile-from-start", "off", "--metrics", ",".join(METRICS.values()), "-fo", report.name]
        printed = run("ncu", *replay, *options, *command, "ncu")
        table = run("ncu", "--import", report.name, "--page", "raw", "--csv", "--print-units", "base")
    launches = csv.DictReader(table.splitlines())
    next(launches)  # The first row holds units.
    stretches = itertools.groupby(launches, lambda launch: "case_border" in launch["Kernel Name"])
    by_case = [list(own) for is_border, own in stretches if not is_border]
    cases = dict.fromkeys(line for line in printed.splitlines() if line.startswith(("tuning", "held-out")))
    if len(cases) != len(by_case):
        sys.exit(f"{len(cases)} cases ran, and ncu saw the launches of {len(by_case)}")
    print("set", "program", "version", "size", *METRICS, sep="\t")
    for case, own in zip(cases, by_case):
        sums = [sum(round(float(launch[metric].replace(",", ""))) for launch in own) for metric in METRICS.values()]
        print(*case.split("\t")[:-1], *sums, sep="\t")


if __name__ == "__main__":
    mode, *command = sys.argv[1:] if len(sys.argv) > 2 else [""]
    if mode == "times":
        print(run(*command, "time"), end="")
    elif mode == "counters":
        counters(command)
    else:
        sys.exit(__doc__)
