"""PyCUDA: kernels whose source reports can quote."""

from __future__ import annotations

import os
from types import ModuleType

from . import device, files, lines


def adapt_driver(driver: ModuleType) -> None:
    lines.start()


def adapt_compiler(compiler: ModuleType) -> None:
    # PyCUDA makes its folder only if it has chosen it.
    os.makedirs(os.environ.get("PYCUDA_CACHE_DIR", os.curdir), exist_ok=True)
    compile_plain = compiler.compile_plain

    def compile_with_file(source: str, *arguments: object, **keywords: object) -> object:
        path = "".join(f"\\{byte:03o}" for byte in bytes(files.kept_source(source)))
        return compile_plain(f'#line 1 "{path}"\n{source}', *arguments, **keywords)

    if device.IS_REPORTED:
        vars(compiler)["compile_plain"] = compile_with_file
