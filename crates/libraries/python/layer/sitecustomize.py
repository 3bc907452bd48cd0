"""Watches for the import of a client of CUDA, and otherwise leaves the interpreter as it would have been.

Python runs this file at start-up, because softwarp puts its folder on PYTHONPATH.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_CLIENTS = ("torch", "triton", "cuda", "cupy", "numba", "pycuda", "_pytest")


class _ClientWatcher:
    """An import finder that finds nothing until it is asked for a client, and then hands over to the layer."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in _CLIENTS:
            return None
        sys.meta_path.remove(self)
        sys.path.insert(0, self.folder)
        try:
            from softwarp_clients import imports
        finally:
            sys.path.remove(self.folder)
        return imports.watch().find_spec(name)


TYPE_CHECKING = False  # Importing `typing` would cost every process time.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


def _run_hidden_sitecustomize() -> None:
    """Runs the installation's own file of this name, if there is one."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
# Under a softwarp within a softwarp, the hidden file is another copy of this one.
if not any(type(finder).__name__ == _ClientWatcher.__name__ for finder in sys.meta_path):
    sys.meta_path.insert(0, _ClientWatcher(_FOLDER))
_run_hidden_sitecustomize()
