"""Makes `torch.utils.cpp_extension` build CUDA extensions against the layer's headers and libraries."""

from __future__ import annotations

from types import ModuleType

from . import build


def adapt(cpp_extension: ModuleType) -> None:
    """`load`, `load_inline` and `CUDAExtension` all take their folders from these functions."""
    theirs = vars(cpp_extension).copy()
    stand_ins = build.stand_ins()
    headers = f"{stand_ins}/include"
    libraries = [f"{stand_ins}/lib", str(build.backend().parent)]

    def include_paths(device_type: str = "cpu", *arguments: object, **keywords: object) -> list[str]:
        paths: list[str] = theirs["include_paths"](device_type, *arguments, **keywords)
        if device_type != "cuda":
            return paths
        # conda's PyTorch leaves out the toolkit's folder, which the host compiler needs.
        return list(dict.fromkeys([headers, *paths, f"{build.toolkit()}/include"]))

    def library_paths(device_type: str = "cpu", *arguments: object, **keywords: object) -> list[str]:
        paths: list[str] = theirs["library_paths"](device_type, *arguments, **keywords)
        return libraries + paths if device_type == "cuda" else paths

    def prepare_ldflags(extra_ldflags: list[str], with_cuda: bool, *arguments: object, **keywords: object) -> list[str]:
        """`load` links without asking for `library_paths`."""
        flags: list[str] = theirs["_prepare_ldflags"](extra_ldflags, with_cuda, *arguments, **keywords)
        return [f"-L{folder}" for folder in libraries] + flags if with_cuda else flags

    vars(cpp_extension).update(
        include_paths=include_paths, library_paths=library_paths, _prepare_ldflags=prepare_ldflags
    )
