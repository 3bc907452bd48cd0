"""cuTile: its compiler makes PTX on the way to a cubin, which is taken from there."""

from __future__ import annotations

import dataclasses
import functools
import re
import shlex
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from . import cubins, device, lines

#: A kernel that uses TMA has hidden parameters, which NVIDIA's driver fills by undocumented means. This has no TMA.
_WITHOUT_TMA = "sm_89"
#: Directives that describe the source. The device still finds `.language` in its comment.
_ANNOTATION = re.compile(r"^\s*\.(?:language|loc_intermediate)\b.*", re.MULTILINE)
_TARGET = re.compile(r"^\.target \w+", re.MULTILINE)
_SOURCE = re.compile(r"\.nv_intermediate_source_section\s*\{.*\.source_end[\s}]*", re.DOTALL)


def adapt_compiler(compiler: ModuleType) -> None:
    lines.start()
    run = compiler._CompilerBinary.run

    def compile_to_ptx(binary: Any, arguments: list[str], flags: list[str], *rest: object) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            ptx = _lay_out_toolkit(Path(folder), Path(binary.path).resolve().parent.parent)
            run(_with_toolkit(binary, Path(folder)), arguments, flags, *rest)
            return ptx.read_text(encoding="utf-8", errors="replace") if ptx.exists() else None

    def run_and_keep_ptx(binary: Any, arguments: list[str], flags: list[str], *rest: object) -> None:
        ptx = compile_to_ptx(binary, arguments, flags, *rest)
        if ptx is None:
            return
        cubin = Path(arguments[arguments.index("-o") + 1])
        original = cubin.read_bytes()
        if ".hidden" in ptx:
            _say_architecture()
            older = [_WITHOUT_TMA if flag.startswith("sm_") else flag for flag in flags]
            # Only the card's own target allows as much static shared memory as these kernels take.
            target = _TARGET.findall(ptx)[0]
            ptx = _TARGET.sub(target, compile_to_ptx(binary, arguments, older, *rest) or ptx)
        plain = _ANNOTATION.sub(lambda found: f"// {found[0].strip()}", _SOURCE.sub("", ptx))
        cubin.write_bytes(cubins.with_ptx(original, plain))

    compiler._CompilerBinary.run = run_and_keep_ptx


def _lay_out_toolkit(folder: Path, theirs: Path) -> Path:
    """Mirrors tileiras's toolkit, but for a ptxas that also copies its input. Returns the path of that copy."""
    copy = folder / "kernel.ptx"
    for entry in theirs.iterdir():
        if entry.name != "bin":
            (folder / entry.name).symlink_to(entry)
    (folder / "bin").mkdir()
    keep = f'for word; do case $word in *.ptx) cp "$word" {shlex.quote(str(copy))};; esac; done'
    _write_script(folder / "bin/ptxas", f'{keep}\nexec {shlex.quote(str(theirs / "bin/ptxas"))} "$@"')
    return copy


def _with_toolkit(binary: Any, folder: Path) -> Any:
    """tileiras takes its toolkit from variables, which otherwise name softwarp's, where it finds no libNVVM."""
    settings = " ".join(f"{name}={shlex.quote(str(folder))}" for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"))
    _write_script(folder / "bin/tileiras", f'{settings} exec {shlex.quote(binary.path)} "$@"')
    return dataclasses.replace(binary, path=str(folder / "bin/tileiras"))


def _write_script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)


@functools.cache
def _say_architecture() -> None:
    if device.SETTINGS.get("verb") == "Profile":
        device.say(f"cuTile's kernels that would use TMA are compiled for {_WITHOUT_TMA}, and counted as such")
