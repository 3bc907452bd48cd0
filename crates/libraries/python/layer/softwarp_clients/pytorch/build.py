"""Compiles the back end for one installation of PyTorch, and lays out what extensions build against.

Each is named after its own contents, so that a new softwarp seldom makes ninja compile extensions again.
"""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
import sys
from pathlib import Path

from torch import version

from .. import device
from ..files import LAYER, entry, make

#: Read before the layer gives a CPU build a version of CUDA.
IS_GPU_BUILD = version.cuda is not None

#: Each header of ours, and those of PyTorch that it stands in for.
_HEADERS = {
    "softwarp/c10_cuda.h": [
        f"c10/cuda/CUDA{name}.h" for name in ("CachingAllocator", "Event", "Exception", "Functions", "Guard", "Stream")
    ],
    "softwarp/aten_cuda.h": [
        f"ATen/cuda/{name}.h" for name in ("CUDAContext", "CUDAContextLight", "CUDAEvent", "Exceptions")
    ],
}
#: Extensions may link it, and then find it loaded under this name.
_BACKEND = "libsoftwarp_torch.so"
#: The time of the files that extensions depend on, so that writing them again does not make those out of date.
_WRITTEN_AT = 1_600_000_000
_ERROR_LINES = 20


class BuildError(Exception):
    """Says why there is no back end."""


def toolkit() -> Path:
    home = os.environ.get("CUDA_HOME")
    if not home:
        raise BuildError("there is no CUDA compiler. `softwarp doctor` says why")
    return Path(home)


def stand_ins() -> Path:
    """A folder whose `include` and `lib` stand in for what only a CUDA build of PyTorch has."""
    files = {f"include/{ours}": (LAYER / "include" / ours).read_text() for ours in _HEADERS}
    files |= {f"include/{name}": f"#include <{ours}>\n" for ours, names in _HEADERS.items() for name in names}
    files["include/c10/cuda/impl/cuda_cmake_macros.h"] = ""
    # An empty archive, and a linker script for the functions of the stable ABI. All else is inline.
    files["lib/libc10_cuda.a"] = "!<arch>\n"
    files["lib/libtorch_cuda.so"] = f"INPUT(AS_NEEDED(-l:{_BACKEND}))\n"
    folder = entry("stand-ins", files)
    for name, text in files.items():
        make(folder / name, functools.partial(_write_dated, text))
    return folder


@functools.cache
def backend() -> Path:
    """The back end for this PyTorch, which is compiled if need be."""
    sources = [path.read_bytes() for path in sorted([*LAYER.glob("backend/*"), *LAYER.glob("include/*/*")])]
    theirs = _torch_libraries() / "libtorch_cpu.so"
    library = entry("backend", (sources, version.__version__, theirs, theirs.stat().st_mtime_ns, toolkit())) / _BACKEND
    make(library, _compile)
    return library


def _torch_libraries() -> Path:
    return (Path(str(version.__file__)).parent / "lib/libc10.so").resolve(strict=True).parent


def _write_dated(text: str, path: Path) -> None:
    path.write_text(text)
    os.utime(path, (_WRITTEN_AT, _WRITTEN_AT))


def _compile(library: Path) -> None:
    if sys.stderr and sys.stderr.isatty():
        device.say("compiling the `cuda` device for this PyTorch, once")
    torch = _torch_libraries()
    # In a wheel and in a conda environment alike, the headers are beside the libraries' folder.
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++20", "-O0", "-w", "-shared", "-fPIC", "-o", str(library), str(LAYER / "backend/backend.cpp")),
        *(("-DSOFTWARP_GPU_BUILD",) if IS_GPU_BUILD else (f"-I{stand_ins()}/include",)),
        *(f"-I{folder}/include" for folder in (torch.parent, toolkit())),
        f"-Wl,-soname,{_BACKEND}",
        *(f"-L{torch}", "-Xlinker", f"-rpath={torch}", "-lc10", "-ltorch_cpu", f"-L{toolkit()}/lib", "-lcudart"),
        # A GPU build's own kernels must be registered before they are replaced.
        *(("-Wl,--no-as-needed", "-lc10_cuda", "-ltorch_cuda") if IS_GPU_BUILD else ()),
    ]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise BuildError(f"`{command[0]}` does not start: {error.strerror}. Set CXX to a C++20 compiler") from None
    if result.returncode != 0:
        errors = [line for line in result.stderr.splitlines() if "error" in line] or [result.stderr]
        raise BuildError("\n".join([f"`{command[0]}` cannot compile the back end for it:", *errors[:_ERROR_LINES]]))
