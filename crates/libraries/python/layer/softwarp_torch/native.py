"""The compiled backend, and through it the CUDA runtime."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import sys
from pathlib import Path
from types import FrameType
from typing import NoReturn

_library: ctypes.CDLL


class Usage(ctypes.Structure):
    """The bytes in a device's tensors."""

    _fields_ = (("current", ctypes.c_int64), ("peak", ctypes.c_int64))


def load(path: Path) -> None:
    global _library
    _library = ctypes.CDLL(str(path))
    _library.cudaGetErrorString.restype = ctypes.c_char_p
    _library.softwarp_torch_usage.restype = Usage


def start(generator: int) -> None:
    """Registers the operators. `generator` is the address of the device's random number generator."""
    _library.softwarp_torch_start(ctypes.c_void_p(generator))
    if json.loads(os.environ.get("SOFTWARP_SETTINGS", "{}")).get("verb") in ("Check", "Profile"):
        _library.softwarp_torch_find_lines_with(_LINE_FINDER)
        atexit.register(_library.softwarp_torch_find_lines_with, None)


def say(message: str) -> None:
    print(f"softwarp: {message}", file=sys.stderr)


def unsupported(what: str) -> NoReturn:
    """Names what is not emulated, and makes the run fail even if the program catches the exception."""
    _library.softwarpUnsupported(what.encode())
    raise NotImplementedError(f"softwarp does not emulate {what}")


def call(function: str, *arguments: object) -> int:
    """Calls a function of the CUDA runtime, and raises its error. What it returns is therefore `cudaSuccess`."""
    status: int = _library[function](*arguments)
    if status:
        _library.cudaGetLastError()
        raise RuntimeError(f"CUDA error: {_library.cudaGetErrorString(status).decode()}")
    return status


def ask(function: str, *arguments: object) -> int:
    """The same, for a function that answers through its first parameter."""
    answer = ctypes.c_int()
    call(function, ctypes.byref(answer), *arguments)
    return answer.value


def cuda_version() -> str:
    """That of the toolkit's headers, as in "13.0"."""
    major, rest = divmod(_library.softwarp_torch_cuda_version(), 1000)
    return f"{major}.{rest // 10}"


def usage(device: int, *, reset_peak: bool = False) -> Usage:
    result: Usage = _library.softwarp_torch_usage(device, reset_peak)
    return result


def _find_line(file: int, capacity: int) -> int:
    """Writes the name of the innermost running file that is not PyTorch's or ours, and returns its line."""
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("torch", __package__):
        frame = frame.f_back
    if frame is None:
        return 0
    name = os.fsencode(frame.f_code.co_filename)[: capacity - 1] + b"\0"
    ctypes.memmove(file, name, len(name))
    return frame.f_lineno or 0


_LINE_FINDER = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t)(_find_line)
