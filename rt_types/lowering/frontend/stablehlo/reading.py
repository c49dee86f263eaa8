"""Reading StableHLO with jaxlib, and running its passes."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jaxlib.mlir import ir
from jaxlib.version import __version__
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc

from rt_types.dialects.common.places import position_of
from rt_types.dialects.syntax.jax_programs import FROM_JAX
from rt_types.dialects.syntax.text import Text
from rt_types.errors import CompileError, Error, ParseError
from rt_types.lowering.frontend.stablehlo.blobs import with_references
from rt_types.lowering.frontend.stablehlo.context import (
    new_context,
    parse_aligned,
    run_passes,
    upgraded,
)
from rt_types.types.lexer import STRING

_MAX_BRACKET_NESTING = 512
_MAX_MESSAGE_CHARACTERS = 400
_PATIENCE_SECONDS = 30
_BRACKET = re.compile(rf"{STRING}|//[^\n]*+|->|(?P<opening>[<(\[{{])|(?P<closing>[>)\]}}])")
_POSITION = re.compile(rf"({STRING}):([0-9]+):([0-9]+)")

_EXPANSIONS = (
    "func.func(stablehlo-legalize-composite-to-call, chlo-legalize-to-stablehlo,"
    "stablehlo-legalize-deprecated-ops{fail-on-unused=false}, stablehlo-complex-math-expander, cse)"
)


def read(text: Text) -> ir.Module:
    """A verified module, in which jaxlib has expanded composites, CHLO and deprecated ops."""
    context = new_context()
    with _reported(context, text.name, ParseError, f"give text that jaxlib {__version__} reads"):
        module = upgraded(_parse(text, context))
    with _reported(context, text.name, CompileError, "write it with other ops"):
        run_passes(module, _EXPANSIONS)
    return module


def _parse(text: Text, context: ir.Context) -> ir.Module:
    if not text.is_bytecode:
        _check_nesting(text)
        return ir.Module.parse(with_references(text), context)
    content = bytes(text.blobs[0][1])
    if text.name == FROM_JAX:
        return ir.Module.parse(content, context)
    return parse_aligned(_rewritten(content, text.name), context)


def _rewritten(content: bytes, name: str) -> bytes:
    """Damaged bytecode can crash MLIR's reader, so another process reads it first."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", parse_aligned.__module__],
            input=content,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            timeout=_PATIENCE_SECONDS + (len(content) >> 20),
        )
    except subprocess.TimeoutExpired:
        reason = "the reader does not end"
    else:
        if done.returncode == 0:
            return done.stdout
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = said[:_MAX_MESSAGE_CHARACTERS] if done.returncode > 0 else "the reader crashes"
    raise ParseError(
        f"{name} is not bytecode that jaxlib {__version__} can read: {reason}\n"
        "note: it may be damaged, or newer than jaxlib; export it again"
    )


def location_of(location: ir.Location, name: str) -> LocationAttr:
    """The innermost place in the user's source: Python's if JAX kept it, or else that in `name`."""
    if not (found := _POSITION.search(str(location))) or found[2] == "0":
        return UnknownLoc()
    file = name if found[1] == '"-"' else _unquoted(found[1], location.context)
    return FileLineColLoc(StringAttr(file), IntAttr(int(found[2])), IntAttr(int(found[3])))


def _unquoted(literal: str, context: ir.Context) -> str:
    return str(ir.Attribute.parse(literal, context).value_bytes, "utf-8", "replace")


@contextmanager
def _reported(context: ir.Context, name: str, kind: type[Error], remedy: str) -> Iterator[None]:
    """jaxlib's own handler would abort at a message that is not UTF-8."""
    errors = []

    def note(diagnostic: ir.Diagnostic) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            with suppress(RuntimeError, UnicodeError):
                place = position_of(location_of(diagnostic.location, name)) or name
                errors.append(f"{place}: {diagnostic.message[:_MAX_MESSAGE_CHARACTERS]}")
        return True

    context.emit_error_diagnostics = True
    try:
        with context.attach_diagnostic_handler(note):
            yield
    except ir.MLIRError:
        raise kind(f"{errors[0] if errors else f'{name} is malformed'}\nnote: {remedy}") from None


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
