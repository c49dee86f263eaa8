"""From what the user gives, text, a file or a module, to a verified module of our own."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from rt_types.dialects.common.places import place
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.registry import new_context
from rt_types.dialects.syntax.encodings import encoding_of
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.parser import MAX_REGION_NESTING, ModuleParser
from rt_types.dialects.syntax.resources import adopt_blobs
from rt_types.errors import ArgumentError, Error, ParseError
from rt_types.types.validity import nested_type_fault

MAX_SOURCE_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Text:
    """MLIR text, and the name by which messages call it."""

    content: str
    name: str


Source: TypeAlias = str | os.PathLike[str] | ModuleOp | Text


def read_stream(stream: BinaryIO, name: str) -> Text:
    data = stream.read(MAX_SOURCE_BYTES + 1)
    _check_size(len(data), name)
    if data.startswith(b"ML\xefR"):
        raise ParseError(f"{name} is MLIR bytecode\nnote: print it as text with mlir-opt first")
    encoding = encoding_of(data)
    try:
        return _clean(data.decode(encoding), name)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ParseError(
            f"{name}:{line}: byte 0x{data[error.start]:02x} is not {encoding.upper()} text\n"
            "note: give a file of MLIR text, saved as UTF-8"
        ) from None


def read_text(source: str | os.PathLike[str] | Text) -> Text:
    """A string is the text itself, unless it is just a file name that ends in `.mlir`."""
    if isinstance(source, Text):
        return source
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


def read_module(source: Source) -> ModuleOp:
    """A verified module that the caller may change. A `ModuleOp` is copied."""
    with room_to_nest():
        if isinstance(source, ModuleOp):
            _check_built(source)
            module = source.clone()
            adopt_blobs(module)
        else:
            text = read_text(source)
            module = ModuleParser(new_context(), text.content, text.name).read()
        verify(module)
    return module


def read_with_scripts(text: Text) -> ModuleOp:
    """As `read_module`, but a `transform` script that xDSL knows is ops, which its passes can run."""
    parser = ModuleParser(new_context(), text.content, text.name)
    parser.skips_scripts = False
    try:
        with room_to_nest():
            module = parser.read()
            verify(module)
    except ParseError:
        return read_module(text)
    return module


def _names_a_file(source: str) -> bool:
    return source.endswith(".mlir") and "\n" not in source and "//" not in source


def _clean(content: str, name: str) -> Text:
    return Text(content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), name)


def _check_size(size: int, name: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise ParseError(
            f"{name} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB\n"
            "note: pass large constants as arguments instead"
        )


def _check_built(module: ModuleOp) -> None:
    """Hold a module that was built in Python to the limits and type rules of the parser."""
    stack = [(op, 1) for op in module.ops]
    while stack:
        op, depth = stack.pop()
        if depth > MAX_REGION_NESTING:
            raise ParseError(f"{place(op)}: regions nest at most {MAX_REGION_NESTING} deep")
        blocks = [block for region in op.regions for block in region.blocks]
        stack += [(inner, depth + 1) for block in blocks for inner in block.ops]
        for type in (*op.result_types, *(type for block in blocks for type in block.arg_types)):
            if fault := nested_type_fault(type):
                raise ParseError(f"{place(op)}: '{op.name}': malformed type {type}: {fault}")
