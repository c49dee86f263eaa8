"""MLIR text from a string, a file or a stream. It needs no xDSL, and so neither does a cache hit."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

from rt_types.dialects.syntax.jax_programs import FROM_JAX, bytecode_of, is_jax_program
from rt_types.errors import ArgumentError, Error, ParseError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
else:
    ModuleOp = object

MAX_SOURCE_BYTES = 64 << 20

BYTECODE = b"ML\xefR"
"""How MLIR's bytecode begins."""


@dataclass(frozen=True, slots=True)
class Text:
    """MLIR text, and the name by which messages call it."""

    content: str
    """Bytecode stands here too, with a character for each byte."""
    name: str

    @classmethod
    def of_bytecode(cls, data: bytes | memoryview, name: str) -> "Text":
        return cls(str(data, "latin-1"), name)

    @property
    def is_bytecode(self) -> bool:
        return self.content.startswith(BYTECODE.decode("latin-1"))


Source: TypeAlias = str | bytes | os.PathLike[str] | ModuleOp | Text


def read_stream(stream: BinaryIO, name: str) -> Text:
    from json import detect_encoding  # Only a file needs it, and it is slow to import.

    data = stream.read(MAX_SOURCE_BYTES + 1)
    _check_size(len(data), name)
    if data.startswith(BYTECODE):
        return Text.of_bytecode(data, name)
    if data.startswith((b"\x7fELF", b"!<arch>")):
        raise ParseError(
            f"{name} is machine code, and not MLIR text\n"
            "note: give its source; only a library with a record of rt-types describes itself"
        )
    try:
        return _clean(data.decode(detect_encoding(data)), name)
    except UnicodeDecodeError as error:
        data, encoding = error.object, error.encoding.upper()
        line = data.count(b"\n", 0, error.start) + 1
        raise ParseError(
            f"{name}:{line}: byte 0x{data[error.start]:02x} is not {encoding} text\n"
            "note: give a file of MLIR text, saved as UTF-8"
        ) from None


def read_text(source: str | bytes | os.PathLike[str] | Text) -> Text:
    """A string is the text itself, unless it is just a file name that ends in `.mlir` or `.mlirbc`."""
    if isinstance(source, Text):
        return source
    if is_jax_program(source):
        return Text.of_bytecode(bytecode_of(source), FROM_JAX)
    if isinstance(source, bytes) and source.startswith(BYTECODE):
        return Text.of_bytecode(source, "<bytecode>")
    if isinstance(source, str) and not _names_a_file(source):
        _check_size(len(source), "<string>")
        return _clean(source, "<string>")
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(
            f"expected MLIR text, a Path or a ModuleOp, got {type(source).__name__}"
            + "\nnote: decode the bytes first" * isinstance(source, bytes)
        )
    try:
        with Path(source).open("rb") as stream:
            return read_stream(stream, os.fspath(source))
    except Error:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise ParseError(f"cannot read {os.fspath(source)}: {reason}") from error


def _names_a_file(source: str) -> bool:
    return source.endswith((".mlir", ".mlirbc")) and "\n" not in source and "//" not in source


def _clean(content: str, name: str) -> Text:
    return Text(content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), name)


def _check_size(size: int, name: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise ParseError(
            f"{name} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB\n"
            "note: pass large constants as arguments instead"
        )
