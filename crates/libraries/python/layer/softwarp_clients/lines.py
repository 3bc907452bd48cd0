"""Tells the device which line of the user's Python a CUDA call is made for."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys
from types import FrameType

from . import device

#: The packages whose lines are never the answer.
_LIBRARIES = {
    *("torch", "triton", "cuda", "cupy", "cupyx", "cupy_backends", "numba", "numba_cuda", "pycuda", "pytools"),
    *("contextlib", "functools", "runpy", "threading", "weakref", "importlib", "concurrent"),
    __package__,
}
#: The answer that leaves a call at its line of C++.
_NATIVE = -1
#: The names of an ELF file's sections are within this many bytes of its end.
_TAIL = 1 << 18


@functools.cache
def start() -> None:
    if not device.IS_REPORTED:
        return
    names = ("PyGILState_GetThisThreadState", "PyGILState_Ensure", "PyGILState_Release", "PyErr_Fetch", "PyErr_Restore")
    functions = [*(getattr(ctypes.pythonapi, name) for name in names), _FINDER]
    table = (ctypes.c_void_p * len(functions))(*(ctypes.cast(function, ctypes.c_void_p) for function in functions))
    device.library().softwarpSetInterpreter(table)
    atexit.register(device.library().softwarpSetInterpreter, None)


@functools.cache
def _is_users_extension(library: bytes) -> bool:
    """Whether it has kernels and the lines of its host code, as what `softwarp nvcc` builds has."""
    try:
        with open(library, "rb") as file:
            file.seek(max(0, os.path.getsize(library) - _TAIL))
            tail = file.read()
    except OSError:
        return False
    return b".nvFatBinSegment\0" in tail and b".debug_line\0" in tail


def _is_users(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__")
    # Code that a library generates has no file.
    is_generated = frame.f_code.co_filename.startswith("<") and module != "__main__"
    return isinstance(module, str) and not is_generated and module.partition(".")[0] not in _LIBRARIES


def _find(caller: bytes, file: int, capacity: int) -> int:
    """Writes the name of the user's innermost running file, and returns its line, or 0 if there is none."""
    if _is_users_extension(caller):
        return _NATIVE
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame):
        frame = frame.f_back
    if frame is None:
        return 0
    name = os.fsencode(frame.f_code.co_filename)[: capacity - 1] + b"\0"
    ctypes.memmove(file, name, len(name))
    return frame.f_lineno or 0


_FINDER = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)(_find)
