"""MLIR text from a string, a file or a stream. It needs no xDSL, and so neither does a cache hit."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO, IncrementalNewlineDecoder
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from rt_types.dialects.syntax.blobs import (
    ELLIPSIS,
    MAX_BLOB_BYTES,
    MAX_SOURCE_BYTES,
    BlobCutter,
    Blobs,
    Bytes,
    chunks_of,
)
from rt_types.dialects.syntax.jax_programs import FROM_JAX, blobs_of, is_jax_program
from rt_types.digests import digest_of
from rt_types.errors import ArgumentError, Error, ParseError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
else:
    ModuleOp = object

BYTECODE = b"ML\xefR"
"""How MLIR's bytecode begins."""

_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True, slots=True)
class Text:
    """MLIR text, and the name by which messages call it."""

    content: str
    """Without the digits of its blobs. Bytecode is the first blob, and has only its start here."""
    name: str
    blobs: Blobs = field(default=(), repr=False)

    @classmethod
    def of_bytecode(cls, blobs: Sequence[Bytes], name: str) -> "Text":
        _check_size(sum(map(len, blobs)), name, 1)
        return cls(BYTECODE.decode("latin-1"), name, tuple((0, data) for data in blobs))

    @property
    def is_bytecode(self) -> bool:
        return bool(self.blobs) and self.content == BYTECODE.decode("latin-1")

    def with_digits(self) -> str:
        parts, end = [], 0
        for offset, data in self.blobs:
            parts += [self.content[end:offset], data.hex().upper()]
            end = offset + len(ELLIPSIS)
        return "".join([*parts, self.content[end:]])

    def key(self) -> tuple[object, ...]:
        """Plain values that are equal only for equal texts."""
        return self.content, *((at, digest_of([data])) for at, data in self.blobs)


Source: TypeAlias = str | bytes | os.PathLike[str] | ModuleOp | Text


def read_stream(stream: BinaryIO, name: str) -> Text:
    from json import detect_encoding  # Only a file needs it, and it is slow to import.

    head = stream.read(_CHUNK_BYTES)
    chunks = chain([head], iter(partial(stream.read, _CHUNK_BYTES), b""))
    if head.startswith(BYTECODE):
        data = BytesIO()
        for chunk in chunks:
            _check_size(data.tell() + len(chunk), name, 1)
            data.write(chunk)
        return Text.of_bytecode([data.getvalue()], name)
    if head.startswith((b"\x7fELF", b"!<arch>")):
        raise ParseError(
            f"{name} is machine code, and not MLIR text\n"
            "note: give its source; only a library with a record of rt-types describes itself"
        )
    return _cut(codecs.iterdecode(chunks, detect_encoding(head)), name)


def read_text(source: str | bytes | os.PathLike[str] | Text) -> Text:
    """A string is the text itself, unless it is just a file name that ends in `.mlir` or `.mlirbc`."""
    if isinstance(source, Text):
        return source
    if is_jax_program(source):
        return Text.of_bytecode(blobs_of(source), FROM_JAX)
    if isinstance(source, bytes) and source.startswith(BYTECODE):
        return Text.of_bytecode([source], "<bytecode>")
    if isinstance(source, str) and not _names_a_file(source):
        _check_size(len(source), "<string>", 2)
        if re.fullmatch(r"[\w./-]+", source) and os.path.isfile(source):
            raise ParseError(
                f"a string is read as MLIR text unless it ends in .mlir, but {source} is a file\n"
                f"note: give pathlib.Path({source!r})"
            )
        text = _cut(chunks_of(source), "<string>")
        is_unchanged = type(source) is str and text.content == source and not text.blobs
        return Text(source, text.name) if is_unchanged else text  # A module then keeps no copy.
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(
            f"expected MLIR text, a Path or a ModuleOp, got {type(source).__name__}"
            + "\nnote: decode the bytes first" * isinstance(source, bytes)
            + "\nnote: for a JAX function, use rt.jit" * callable(source)
            + "\nnote: for a module of upstream's, give str(module)" * hasattr(source, "operation")
        )
    try:
        with Path(source).open("rb") as stream:
            _check_size(os.fstat(stream.fileno()).st_size, os.fspath(source), 2)
            return read_stream(stream, os.fspath(source))
    except Error:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise ParseError(f"cannot read {os.fspath(source)}: {reason}") from error


def _names_a_file(source: str) -> bool:
    return source.endswith((".mlir", ".mlirbc")) and "\n" not in source and "//" not in source


def _cut(chunks: Iterable[str], name: str) -> Text:
    cutter = BlobCutter(_cleaned(iter(chunks)), name)
    try:
        content, blobs = cutter.cut()
    except UnicodeDecodeError as error:
        data, encoding = error.object, error.encoding.upper()
        line = cutter.line + data.count(b"\n", 0, error.start)
        raise ParseError(
            f"{name}:{line}: byte 0x{data[error.start]:02x} is not {encoding} text\n"
            "note: give a file of MLIR text, saved as UTF-8"
        ) from None
    return Text(content, name, blobs)


def _cleaned(chunks: Iterator[str]) -> Iterator[str]:
    newlines: Any = IncrementalNewlineDecoder(None, translate=True)
    yield newlines.decode(next(chunks, "").removeprefix("\ufeff"))
    yield from map(newlines.decode, chunks)
    yield newlines.decode("", final=True)


def _check_size(size: int, name: str, size_per_byte: int) -> None:
    """Refuse at once what must be over one of the limits."""
    if size > MAX_SOURCE_BYTES + size_per_byte * MAX_BLOB_BYTES:
        raise ParseError(
            f"{name} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB, besides "
            f"{MAX_BLOB_BYTES >> 30} GiB of constants\n"
            "note: bind arrays to dense_resource names with resources=, or pass them as arguments"
        )
