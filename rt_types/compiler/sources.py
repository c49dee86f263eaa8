"""Reading a source in any dialect that we compile. StableHLO goes through jaxlib, and the rest does not."""

import re
from dataclasses import replace
from importlib.util import find_spec

from xdsl.dialects.builtin import ModuleOp

from rt_types.dialects.supported import UnsupportedError
from rt_types.dialects.syntax.printer import text_of
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.types.lexer import STRING

_OP = r"(?:stablehlo|chlo|vhlo|sdy)\.\w++"
_USE = re.compile(rf'(?P<op>"{_OP}"\s*\(|(?<![\w.#!@%$^-]){_OP}(?!\s*=))|{STRING}|//[^\n]*+')


def is_stablehlo(text: Text) -> bool:
    """Bytecode is taken to be, since jaxlib is our only reader of it."""
    may_be = "hlo." in text.content or "sdy." in text.content
    return text.is_bytecode or (may_be and any(use["op"] for use in _USE.finditer(text.content)))


def read_program(source: Source, keeps_unknown: bool = False) -> ModuleOp:
    """A module in our own dialects, which the caller may change."""
    if isinstance(source, ModuleOp):
        return read_module(source, keeps_unknown)
    if not is_stablehlo(source := read_text(source)):
        return read_module(source, keeps_unknown)
    if not find_spec("jaxlib"):
        raise UnsupportedError(
            f"{source.name} is {'bytecode' if source.is_bytecode else 'StableHLO'}, which only "
            "jaxlib can read\nnote: install the extra: pip install 'rt-types[jax]'"
        )
    from rt_types.lowering.frontend.stablehlo.program import module_of

    return module_of(source)


def translated(text: Text) -> Text:
    """The same program in our own dialects."""
    if not is_stablehlo(text):
        return text
    return replace(text_of(read_program(text), generic=False), name=text.name)
