"""Fails the test during which `check` finds something, and shows the finding there.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import ctypes
import os
import subprocess
from collections.abc import Generator
from typing import Any

import pytest

from . import device

#: How often this process had made any mistake, and each one, when it last looked.
_total = 0
_counts: dict[bytes, int] = {}


def _new_findings() -> list[str]:
    """Waits for the device, and returns the mistakes that were made since the last call and are not suppressed."""
    global _total
    count_findings = device.library().softwarpCountFindings
    count_findings.restype = ctypes.c_uint64
    before, _total = _total, count_findings()
    if _total == before:
        return []
    command = [os.environ["SOFTWARP"], "findings", str(os.getpid())]
    fields = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split(b"\0")
    texts = []
    for start in range(0, len(fields) - 1, 3):
        key, count, text = fields[start : start + 3]
        if int(count) > _counts.get(key, 0):
            texts.append(text.decode(errors="replace"))
        _counts[key] = int(count)
    return texts


def pytest_collection_finish() -> None:
    """What modules do as they are imported is no test's doing. It is in the report at the end."""
    _new_findings()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    findings = "\n\n".join(_new_findings())
    if findings and report.failed:
        report.sections.append(("softwarp check", findings))
    elif findings:
        report.outcome = "failed"
        report.longrepr = findings
        # An expected failure is not meant to hide a finding.
        vars(report).pop("wasxfail", None)
