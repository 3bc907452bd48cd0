"""Gives a CPU build of PyTorch a `cuda` device, in steps that follow the import of its modules."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

OLDEST_VERSION = (2, 8)


def _start(torch: ModuleType) -> None:
    from . import bindings, operators

    operators.register()
    bindings.finish()


def _bind(binary: ModuleType) -> None:
    from . import bindings

    bindings.install(binary)


def _adapt_builds(cpp_extension: ModuleType) -> None:
    from . import extensions

    extensions.adapt(cpp_extension)


#: What follows the execution of each module.
_STEPS: dict[str, Callable[[ModuleType], None]] = {
    "torch._C": _bind,
    "torch": _start,
    "torch.utils.cpp_extension": _adapt_builds,
}


class _Finder:
    """Lets the other finders find PyTorch's modules, and adds a step to their loaders."""

    def __init__(self) -> None:
        self.is_emulating = False

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in _STEPS:
            return None
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        if name == "torch._C":
            self.is_emulating = _load_backend()
        execute = spec.loader.exec_module

        def execute_and_step(module: ModuleType) -> None:
            execute(module)
            if self.is_emulating and module.__name__ == name:
                _STEPS[name](module)

        vars(spec.loader)["exec_module"] = execute_and_step
        return spec


def watch() -> _Finder:
    """Starts to watch imports."""
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    return finder


def _load_backend() -> bool:
    """Returns whether it could. If not, it says why, and PyTorch goes on without a `cuda` device."""
    from torch import version

    from . import build, native

    release = tuple(int(part) for part in version.__version__.split(".")[:2])
    if version.cuda or version.hip:
        obstacle = "it is a GPU build, whose kernels have no PTX. Install a CPU build, such as conda's `pytorch-cpu`"
    elif release < OLDEST_VERSION:
        obstacle = "it is too old. Install {}.{} or later".format(*OLDEST_VERSION)
    else:
        try:
            native.load(build.backend())
            return True
        except (build.BuildError, OSError) as error:
            obstacle = str(error)
    native.say(f"PyTorch {version.__version__} cannot use the CPU device: {obstacle}")
    return False
