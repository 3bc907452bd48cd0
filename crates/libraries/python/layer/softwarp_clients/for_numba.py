"""Numba-CUDA: its kernels keep their PTX and their Python lines."""

from __future__ import annotations

import ctypes
import functools
import re
from types import ModuleType
from typing import Any

from . import device, lines

_VOLATILE_LOAD = re.compile(r"%(\w+) = load volatile (\{\w+\}), \2\* %(\w+)")


def adapt_decorator(decorators: ModuleType) -> None:
    jit = decorators.jit

    @functools.wraps(jit)
    def jit_with_lines(*arguments: object, **options: object) -> object:
        # Numba warns if it is asked for both, and debug information has the lines too.
        if not (options.get("debug") or decorators.config.CUDA_DEBUGINFO_DEFAULT):
            options["lineinfo"] = True
        return jit(*arguments, **options)

    if device.IS_REPORTED:
        vars(decorators)["jit"] = jit_with_lines


def adapt_atomics(nvvm: ModuleType) -> None:
    """Some of Numba's atomics are loops that start from a volatile load, which `check` would take for a race."""

    def atomic_load(load: re.Match[str]) -> str:
        result, value, pointer = load.groups()
        if result == "ptrval":
            # This one loads a float, and only an integer can be or'ed.
            return (
                f"%seedptr = bitcast {value}* %{pointer} to {{Ti}}*\n"
                "%seed = atomicrmw or {Ti}* %seedptr, {Ti} 0 monotonic\n"
                f"%{result} = bitcast {{Ti}} %seed to {value}"
            )
        return f"%{result} = atomicrmw or {value}* %{pointer}, {value} 0 monotonic"

    for name, text in list(vars(nvvm).items()):
        if device.IS_CHECKED and name.startswith("ir_numba_atomic_") and isinstance(text, str):
            vars(nvvm)[name] = _VOLATILE_LOAD.sub(atomic_load, text)


def adapt_linker(driver: ModuleType) -> None:
    """nvJitLink's cubin has no PTX. It is still made, so that a link fails where it would for a GPU."""
    lines.start()
    complete = driver._Linker.complete

    def complete_as_ptx(self: Any) -> object:
        cubin = complete(self)
        logs = self._info_log, self._error_log
        inputs = [self.get_linked_ptx()] if self._has_ltoir else [code.code for code in self._object_codes]
        self._info_log, self._error_log = logs
        return type(cubin).from_cubin(_link([bytes(code) for code in inputs]))

    driver._Linker.complete = complete_as_ptx


def _link(images: list[bytes]) -> bytes:
    """By the CPU device's linker, which takes PTX and whatever holds it."""
    from cuda.bindings import driver

    def need(outcome: tuple[Any, ...]) -> tuple[Any, ...]:
        if outcome[0] != driver.CUresult.CUDA_SUCCESS:
            device.unsupported(f"this link of Numba's, whose inputs may lack PTX ({outcome[0].name})")
        return outcome[1:]

    (state,) = need(driver.cuLinkCreate(0, [], []))
    try:
        for image in images:
            kind = driver.CUjitInputType.CU_JIT_INPUT_PTX
            need(driver.cuLinkAddData(state, kind, image + b"\0", len(image) + 1, b"input", 0, [], []))
        return ctypes.string_at(*need(driver.cuLinkComplete(state)))
    finally:
        driver.cuLinkDestroy(state)
