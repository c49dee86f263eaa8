"""The files that `build` writes: LLVM IR, assembly, an object file, or a static or shared library."""

import os
import re
import shlex
import shutil
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from rt_types.abi.targets import Target, find_target
from rt_types.compiler.constants.embedding import Embedding
from rt_types.compiler.llvm import codegen
from rt_types.dialects.syntax.blobs import Bytes
from rt_types.errors import ArgumentError, CompileError

FORMATS = (".ll", ".s", ".o", ".obj", ".a", ".so")

_Parts: TypeAlias = list[Bytes]
"""The contents of a file, which may be too large to join."""

_ARCHIVE_MAGIC, _MEMBER_HEADER_BYTES = b"!<arch>\n", 60


def check_format(path: Path, target: Target) -> None:
    if path.suffix not in FORMATS:
        raise ArgumentError(
            f"cannot tell what to write to {path}\nnote: end it in {', '.join(FORMATS)}"
        )
    if path.suffix == ".so" and not (here := find_target()).runs_code_of(target):
        raise ArgumentError(
            f"a .so can be linked only for the host, {here.triple}, not for {target.triple}\n"
            "note: write a .o, and link it with that target's compiler; or give --target host"
        )


def write(
    path: Path, target: Target, machine: Any, module: Any, data: Embedding, flags: Sequence[str]
) -> None:
    """`flags` are the linker's, for a shared library."""
    if path.suffix in (".ll", ".s"):
        is_ir = path.suffix == ".ll"
        text = data.in_ir(str(module)) if is_ir else data.in_assembly(machine.emit_assembly(module))
        with path.open("w", encoding="utf-8") as file:
            file.writelines(text)
        return
    parts = data.in_object(machine.emit_object(module))
    if path.suffix == ".a":
        symbols = [target.symbol_prefix + name for name in codegen.defined_symbols(module)]
        archive = _bsd_archive if target.object_format == "Mach-O" else _gnu_archive
        member = re.sub(r"\W", "_", path.stem, flags=re.A)[:13] + ".o"
        parts = archive(member, parts, _c_strings(symbols))
    with (path.with_suffix(".o") if path.suffix == ".so" else path).open("wb") as stream:
        stream.writelines(parts)
    if path.suffix == ".so":
        _link(path.with_suffix(".o"), path, flags)


def _c_strings(names: Sequence[str]) -> list[bytes]:
    return [name.encode() + b"\0" for name in sorted(names)]


def _gnu_archive(member: str, image: _Parts, symbols: Sequence[bytes]) -> _Parts:
    """The index is a count, the offset of each symbol's member, and the names. It is big-endian."""
    names, count = _padded(b"".join(symbols), 2), len(symbols)
    member_at = len(_ARCHIVE_MAGIC) + _MEMBER_HEADER_BYTES + 4 * (1 + count) + len(names)
    index = struct.pack(f">{1 + count}I", count, *[member_at] * count) + names
    return [_ARCHIVE_MAGIC, *_member("/", [index]), *_member(f"{member}/", image)]


def _bsd_archive(member: str, image: _Parts, symbols: Sequence[bytes]) -> _Parts:
    """The index is a table of the offsets of a name and its member, and the names, each after its size."""

    def named(name: str, content: _Parts) -> _Parts:
        # A name that follows the header aligns the content to 8 bytes, as Apple's linker needs.
        return _member(
            "#1/20", [name.encode().ljust(20, b"\0"), *content, bytes(-_size(content) % 8)]
        )

    def index(member_at: int) -> _Parts:
        table, start = bytearray(), 0
        for name in symbols:
            table += struct.pack("<II", start, member_at)
            start += len(name)
        parts = table, _padded(b"".join(symbols), 8)
        return named("__.SYMDEF SORTED", [struct.pack("<I", len(p)) + p for p in parts])

    return [_ARCHIVE_MAGIC, *index(len(_ARCHIVE_MAGIC) + _size(index(0))), *named(member, image)]


def _size(parts: _Parts) -> int:
    return sum(map(len, parts))


def _member(name: str, content: _Parts) -> _Parts:
    """The time and the owner are zero, so that the bytes depend on the content alone."""
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{_size(content):<10}`\n"
    return [header.encode(), *content, b"\n" * (_size(content) % 2)]


def _padded(data: bytes, multiple: int) -> bytes:
    return data + bytes(-len(data) % multiple)


def _link(object_file: Path, library: Path, flags: Sequence[str]) -> None:
    default = next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    compiler = shlex.split(os.environ.get("CC", "")) or [default]
    files = ["-o", str(library.absolute()), str(object_file.absolute())]
    command = [*compiler, "-shared", *flags, *files, "-lm"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CompileError(
            f"cannot run {compiler[0]} to link: {error.strerror}\n"
            "note: install a C compiler, name one in CC, or write a .o"
        ) from None
    if done.returncode:
        raise CompileError(
            f"{compiler[0]} failed to link, with status {done.returncode}\n{done.stderr}".strip()
        )
