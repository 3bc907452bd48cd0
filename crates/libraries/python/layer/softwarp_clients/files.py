"""What the layer keeps in softwarp's cache, in entries beside its own, which counts as damaged if it is added to."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

LAYER = Path(__file__).parent.parent


def entry(kind: str, identity: object) -> Path:
    """The folder for something that `identity` decides."""
    folder = LAYER.with_name(f"{kind}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}")
    # The cache keeps what was touched last. The folder may be yet to make, or read-only.
    with contextlib.suppress(OSError):
        os.utime(folder)
    return folder


def make(path: Path, write: Callable[[Path], object]) -> Path:
    """Has `write` make a missing file under another name, unless another process makes it first."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{path}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = Path(f"{path}.partial")
            write(partial)
            partial.replace(path)
    return path


def kept_source(source: str) -> Path:
    """A lasting file with the text of a kernel, for reports to quote once the client has deleted its own."""
    return make(entry("source", source) / "kernel.cu", lambda path: path.write_text(source, encoding="utf-8"))
