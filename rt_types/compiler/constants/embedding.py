"""Putting large constants into a library's file, past LLVM.

LLVM optimises the code with declarations of them, and then gets placeholders of the right sizes.
In ELF each is a section without contents, whose bytes are appended to the file. Anywhere else it is
a marker and then zeros, which are replaced as the file is written.
"""

import os
import re
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rt_types.abi.packing.stored import NDArray
from rt_types.abi.targets import Target
from rt_types.compiler.artifact import Constant
from rt_types.compiler.llvm import codegen
from rt_types.dialects.syntax.blobs import Bytes
from rt_types.native.ir_text import symbol

_MARKER_BYTES = 32
_CHUNK_BYTES = 1 << 16
_MAX_NEAR_BYTES = 1 << 30
"""Beyond this, x86-64 code cannot reach them and the other globals by 32-bit displacements."""

_NO_BITS, _SECTION = b".bss", re.compile(rb"\.bss\.\w+\.rt\.([0-9]+)\0")
"""LLVM writes no contents for a section of this prefix. The rest of its name is the final one."""
_SHT_PROGBITS, _SHF_WRITE = 1, 1


class Embedding:
    def __init__(
        self,
        constants: Sequence[Constant],
        storage: Callable[[Constant], NDArray],
        target: Target,
        is_text: bool,
    ) -> None:
        self._constants, self._storage, self._target = constants, storage, target
        self._has_sections = target.object_format == "ELF" and not is_text
        self._token = os.urandom(_MARKER_BYTES // 2 - 4).hex()

    def define(self, machine: Any, module: Any, exports: Collection[str]) -> None:
        """Add a placeholder for each constant that the optimised module needs."""
        needed = {variable.name for variable in module.global_variables} | set(exports)
        used = {n: c for n, c in enumerate(self._constants) if c.symbol in needed}
        is_x86 = (self._target.architecture, self._target.object_format) == ("x86_64", "ELF")
        is_far = is_x86 and sum(c.size_bytes for c in used.values()) > _MAX_NEAR_BYTES
        if used:
            codegen.link_helpers(
                machine, module, "\n".join(self._placeholder(n, is_far) for n in used)
            )
        for name in {constant.symbol for constant in used.values()}.difference(exports):
            module.get_global_variable(name).linkage = "internal"

    def _placeholder(self, number: int, is_far: bool) -> str:
        name, _, size_bytes, align_bytes, is_written = self._constants[number]
        head = f"{symbol(name)} = externally_initialized"
        tail = ', code_model "large"' * is_far + f", align {align_bytes}"
        if self._has_sections:
            section = f".bss.{'l' * is_far}{'data' if is_written else 'rodata'}.rt.{number}"
            return f'{head} global [{size_bytes} x i8] zeroinitializer, section "{section}"{tail}'
        marker, rest = f"[{_MARKER_BYTES} x i8]", f"[{max(size_bytes - _MARKER_BYTES, 1)} x i8]"
        value = f'<{{ {marker} c"{self._token}{number:08}", {rest} zeroinitializer }}>'
        return f"{head} {'global' if is_written else 'constant'} <{{ {marker}, {rest} }}> {value}{tail}"

    def _marked_bytes(self, number: str | bytes) -> NDArray:
        """What replaces a marker and its zeros, of which there is at least one."""
        data = self._storage(self._constants[int(number)])
        return (
            data if len(data) > _MARKER_BYTES else np.pad(data, (0, _MARKER_BYTES + 1 - len(data)))
        )

    def in_ir(self, text: str) -> Iterator[str]:
        parts = re.split(rf'{self._token}([0-9]+)(", \[[0-9]+ x i8\] )zeroinitializer', text)
        for before, number, between in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            data = self._marked_bytes(number)
            yield before + "\\" + data[:_MARKER_BYTES].data.hex("\\") + between + 'c"'
            yield from ("\\" + chunk.data.hex("\\") for chunk in _chunks(data[_MARKER_BYTES:]))
            yield '"'
        yield parts[-1]

    def in_assembly(self, text: str) -> Iterator[str]:
        parts = re.split(
            rf'\t\.ascii\t"{self._token}([0-9]+)".*\n\t\.(?:zero|space|skip)\b.*\n', text
        )
        assert not any(self._token in part for part in parts)
        escapes = np.array([b"\\%03o" % byte for byte in range(256)])
        for before, number in zip(parts[::2], parts[1::2], strict=False):
            yield before
            for chunk in _chunks(self._marked_bytes(number)):
                yield f'\t.ascii\t"{escapes[chunk].tobytes().decode()}"\n'
        yield parts[-1]

    def in_object(self, image: bytes) -> list[Bytes]:
        """The parts of the finished file."""
        if not self._constants:
            return [image]
        if self._has_sections:
            return self._in_elf(bytearray(image))
        parts, view, end = list[Bytes](), memoryview(image), 0
        while (start := image.find(self._token.encode(), end)) >= 0:
            data = self._marked_bytes(image[start + len(self._token) : start + _MARKER_BYTES])
            parts += [view[end:start], data.data]
            end = start + len(data)
        return [*parts, view[end:]]

    def _in_elf(self, image: bytearray) -> list[Bytes]:
        word = "Q" if self._target.pointer_bytes == 8 else "I"
        _, _, start, step, count, names = struct.unpack_from(f"<24x3{word}10x3H", image)
        header = struct.Struct(f"<2I4{word}")  # Name, type, flags, address, offset, size.
        count = count or header.unpack_from(image, start)[-1]
        names_at = header.unpack_from(image, start + names * step)[-2]
        parts, end = list[Bytes](), len(image)
        for at in range(start, start + count * step, step):
            name, _, flags, address, _, size_bytes = header.unpack_from(image, at)
            if found := _SECTION.match(image, names_at + name):
                constant = self._constants[int(found[1])]
                flags &= ~0 if constant.is_written else ~_SHF_WRITE
                padding, data = bytes(-end % constant.align_bytes), self._storage(constant)
                end += len(padding)
                header.pack_into(
                    image, at, name + len(_NO_BITS), _SHT_PROGBITS, flags, address, end, size_bytes
                )
                # LLVM pads an empty section.
                parts += [padding, data.data, bytes(size_bytes - len(data))]
                end += size_bytes
        return [memoryview(image), *parts]


def _chunks(data: NDArray) -> Iterable[NDArray]:
    return (data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES))
