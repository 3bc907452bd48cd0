"""`cuda.bindings`, and so `cuda.core`, which is built on it."""

from __future__ import annotations

import ctypes
from types import ModuleType

from . import device, lines


def adapt_driver(cydriver: ModuleType) -> None:
    lines.start()


def adapt_runtime(cyruntime: ModuleType) -> None:
    """Its runtime is static and stripped. But other modules call it through a table that has the functions' C names."""
    lines.start()
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in cyruntime.__pyx_capi__.items():
        if name.startswith("cuda") and hasattr(device.library(), name):
            set_pointer(capsule, ctypes.cast(getattr(device.library(), name), ctypes.c_void_p))
