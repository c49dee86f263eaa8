"""Reading StableHLO with jaxlib, and running its passes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo
from jaxlib.mlir.passmanager import PassManager
from jaxlib.version import __version__
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc

from rt_types.dialects.syntax.text import Text
from rt_types.errors import CompileError, ParseError
from rt_types.types.lexer import STRING

_MAX_BRACKET_NESTING = 512
_MAX_MESSAGE_CHARACTERS = 400
_BRACKET = re.compile(rf"{STRING}|//[^\n]*+|->|(?P<opening>[<(\[{{])|(?P<closing>[>)\]}}])")
_POSITION = re.compile(rf"({STRING}):([0-9]+):([0-9]+)")

_EXPANSIONS = (
    "func.func(stablehlo-legalize-composite-to-call, chlo-legalize-to-stablehlo,"
    "stablehlo-legalize-deprecated-ops{fail-on-unused=false}, stablehlo-complex-math-expander, cse)"
)


@cache
def _dialects() -> ir.DialectRegistry:
    stablehlo.register_stablehlo_passes()
    _jax_mlir_ext.register_dialects(registry := ir.DialectRegistry())
    return registry


def new_context() -> ir.Context:
    """A context keeps every constant that it has read, so each program gets its own."""
    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    context.append_dialect_registry(_dialects())
    context.load_all_available_dialects()
    for register in stablehlo.register_dialect, chlo.register_dialect, sdy.register_dialect:
        register(context)
    mhlo.register_mhlo_dialect(context)
    return context


def run_passes(module: ir.Module, passes: str) -> None:
    PassManager.parse(f"builtin.module({passes})", module.context).run(module.operation)


def read(text: Text) -> ir.Module:
    """A verified module, in which jaxlib has expanded composites, CHLO and deprecated ops."""
    if not text.is_bytecode:
        _check_nesting(text)
    remedy = (
        f"give {'whole bytecode' if text.is_bytecode else 'text'} that jaxlib {__version__} reads"
    )
    with _reported(text.name, ParseError, remedy):
        content = text.content.encode("latin-1") if text.is_bytecode else text.content
        module = ir.Module.parse(content, new_context())
        del content
        if any(op.operation.name.startswith("vhlo.") for op in module.body):
            run_passes(module, "vhlo-to-version{target=current}, vhlo-legalize-to-stablehlo")
    with _reported(text.name, CompileError, "write it with the ops of docs/stablehlo.md"):
        run_passes(module, _EXPANSIONS)
    return module


def location_of(location: ir.Location, name: str) -> LocationAttr:
    """The innermost place in the user's source: Python's if JAX kept it, or else that in `name`."""
    if not (found := _POSITION.search(str(location))):
        return UnknownLoc()
    file = name if found[1] == '"-"' else _unquoted(found[1], location.context)
    return FileLineColLoc(StringAttr(file), IntAttr(int(found[2])), IntAttr(int(found[3])))


def _unquoted(literal: str, context: ir.Context) -> str:
    return str(ir.Attribute.parse(literal, context).value_bytes, "utf-8", "replace")


@contextmanager
def _reported(name: str, kind: type[ParseError | CompileError], remedy: str) -> Iterator[None]:
    try:
        yield
    except ir.MLIRError as error:
        place, reason = name, error.message
        for first in error.error_diagnostics[:1]:
            at, reason = location_of(first.location, name), first.message
            if isinstance(at, FileLineColLoc) and at.line.data:
                place = f"{at.filename.data}:{at.line.data}:{at.column.data}"
        raise kind(f"{place}: {reason[:_MAX_MESSAGE_CHARACTERS]}\nnote: {remedy}") from None


def _check_nesting(text: Text) -> None:
    """jaxlib's parser recurses, and would overflow the stack."""
    depth = 0
    for match in _BRACKET.finditer(text.content):
        depth = max(0, depth + (match.lastgroup == "opening") - (match.lastgroup == "closing"))
        if depth > _MAX_BRACKET_NESTING:
            line = text.content.count("\n", 0, match.start()) + 1
            raise ParseError(
                f"{text.name}:{line}: brackets nest at most {_MAX_BRACKET_NESTING} deep\n"
                "note: move parts into functions"
            )
