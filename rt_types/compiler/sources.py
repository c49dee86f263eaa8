"""Reading a source in any dialect that we compile. StableHLO goes through jaxlib, and the rest does not."""

import re
from importlib.util import find_spec

from xdsl.dialects.builtin import ModuleOp

from rt_types.dialects.supported import UnsupportedError
from rt_types.dialects.syntax.printer import print_module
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
    return Text(print_module(read_program(text)), text.name) if is_stablehlo(text) else text
