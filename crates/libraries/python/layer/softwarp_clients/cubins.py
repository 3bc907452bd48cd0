"""Puts the whole PTX into a cubin. ptxas keeps a copy there, but one without the source lines."""

from __future__ import annotations

import struct

_PTX_SECTION = b".nv_debug_ptx_txt\0"
#: Of an ELF64 header: the offset of the section headers; and their size, count and the index of the one for names.
_TABLE = struct.Struct("<40xQ10xHHH")
#: Of a section's header: the offset of its name; and the offset and size of its contents.
_SECTION = struct.Struct("<I20xQQ")
_CONTENTS_AT = 24


def with_ptx(cubin: bytes, ptx: str) -> bytes:
    """The cubin with `ptx` as that copy. If it has none, the answer is the text, which the device loads as well."""
    text = ptx.encode() + b"\0"
    table, header_size, count, names_index = _TABLE.unpack_from(cubin)
    headers = [table + index * header_size for index in range(count)]
    names = _SECTION.unpack_from(cubin, headers[names_index])[1]
    for header in headers:
        if cubin.startswith(_PTX_SECTION, names + _SECTION.unpack_from(cubin, header)[0]):
            changed = bytearray(cubin)
            struct.pack_into("<QQ", changed, header + _CONTENTS_AT, len(cubin), len(text))
            return bytes(changed) + text
    return text
