"""The compiled back end."""

from __future__ import annotations

import ctypes
from pathlib import Path

_library: ctypes.CDLL


class Usage(ctypes.Structure):
    """The bytes in a device's tensors."""

    _fields_ = (("current", ctypes.c_int64), ("peak", ctypes.c_int64))


def load(path: Path) -> None:
    global _library
    _library = ctypes.CDLL(str(path))
    _library.softwarp_torch_usage.restype = Usage
    _library.softwarp_torch_end_capture.restype = ctypes.c_void_p


def start(generator: int | None) -> None:
    """Registers the operators. `generator` is the address of a CPU build's `cuda` random number generator."""
    _library.softwarp_torch_start(ctypes.c_void_p(generator))


def cuda_version() -> str:
    """That of the toolkit's headers, as in "13.0"."""
    major, rest = divmod(_library.softwarp_torch_cuda_version(), 1000)
    return f"{major}.{rest // 10}"


def usage(device: int, *, reset_peak: bool = False) -> Usage:
    result: Usage = _library.softwarp_torch_usage(device, reset_peak)
    return result


def begin_capture() -> None:
    _library.softwarp_torch_begin_capture()


def end_capture() -> ctypes.c_void_p:
    """What the graph needs in order to be replayed, which lasts until it is released."""
    return ctypes.c_void_p(_library.softwarp_torch_end_capture())


def release_capture(capture: ctypes.c_void_p) -> None:
    _library.softwarp_torch_release_capture(capture)
