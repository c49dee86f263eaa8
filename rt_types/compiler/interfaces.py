"""`rt.bindings`: from a source and options to a library's interface, and to the code that calls it."""

import os
from collections.abc import Iterable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.bindings.languages import bindings_of
from rt_types.abi.conventions import DEFAULT_SYMBOLS
from rt_types.abi.interface import Interface, record_in
from rt_types.abi.targets import DEFAULT_INDEX_BITS
from rt_types.arguments import diagnosed
from rt_types.compiler.sources import translated
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.printer import text_of
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import Error
from rt_types.foreign.dynamo import untraced
from rt_types.locking import LOCK
from rt_types.types.conversions import Conversion, Converter


@untraced
@diagnosed
def bindings(
    source: Source,
    language: str,
    convention: str | None = None,
    prefix: str = "",
    target: str | None = None,
    index_bits: int = DEFAULT_INDEX_BITS,
    checked: bool = False,
    *,
    results_to_outs: bool = False,
    conversions: Iterable[Conversion] = (),
) -> str:
    """The source code through which "c", "c++", "rust" or "python" calls a library.

    Give the source and the options of the build, or only the path of the library.
    """
    given = convention, target, index_bits, bool(results_to_outs), prefix, bool(checked)
    if isinstance(source, str | os.PathLike) and (built := record_in(source, prefix or None)):
        return bindings_of(built.agreeing(Interface(built.text, *given)), language)
    interface = Interface(stated_text(source), *given, Converter(conversions))
    return bindings_of(analyzed(interface), language)


def stated_text(source: Source) -> Text:
    """A module is printed in the syntax that has its arguments' names in the signatures."""
    if isinstance(source, ModuleOp):
        return text_of(read_module(source), generic=False)
    return translated(read_text(source))


def analyzed(interface: Interface) -> Interface:
    """`interface` with what the bodies show. If we cannot compile them, they show nothing."""
    if interface.is_built:
        return interface
    with LOCK:
        from rt_types.compiler import building, driver, planning

        try:
            text, convert = interface.text, interface.convert
            rules = driver.rules_for(text, convert) if convert.conversions else ()
            module, target = driver.as_loops(text, None, rules)
            with room_to_nest():
                summaries, globals = planning.summarize(module, planning.analyze(module, target))
        except Error:
            return interface
    prefix = interface.prefix
    conventions = [interface.chosen] if interface.chosen else DEFAULT_SYMBOLS
    taken = {prefix + each.symbol(name) for name in summaries for each in conventions}
    globals = [each for each in globals if building.can_export(each, prefix, taken)]
    return replace(interface, summaries=summaries, globals=globals)
