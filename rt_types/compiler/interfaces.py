"""`rt.build` and `rt.bindings`: from a source and options to a library, and to the code that calls it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.attributes import functions_in, stated_target
from rt_types.abi.bindings.languages import bindings_of
from rt_types.abi.conventions import DEFAULT_SYMBOLS
from rt_types.abi.interface import Interface, record_in
from rt_types.abi.targets import DEFAULT_INDEX_BITS
from rt_types.arguments import diagnosed, thread_count
from rt_types.compiler.artifact import Options
from rt_types.compiler.constants.storage import names_of
from rt_types.compiler.sources import translated
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.printer import text_of
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import Error
from rt_types.files import refuse_overwriting, replacing
from rt_types.foreign.dynamo import untraced
from rt_types.locking import LOCK
from rt_types.types.conversions import Conversion, Converter


@untraced
@diagnosed
def build(
    source: Source,
    output: str | os.PathLike[str],
    convention: str | None = None,
    target: str | None = None,
    index_bits: int = DEFAULT_INDEX_BITS,
    cpu: str = "generic",
    checked: bool = False,
    prefix: str = "",
    fastmath: bool = False,
    threads: int | None = 1,
    *,
    results_to_outs: bool = False,
    conversions: Iterable[Conversion] = (),
    resources: Mapping[str, object] | None = None,
) -> None:
    """Compile to code that needs no Python. The suffix of `output` tells what to write.

    Every symbol that it defines starts with `prefix`. If the build fails, an existing file stays.
    The library gets a copy of each array that `resources` binds to the name of a `dense_resource`.
    """
    given = convention, target, index_bits, bool(results_to_outs), prefix, bool(checked)
    module = read_module(source) if isinstance(source, ModuleOp) else _text_of(source)
    interface = Interface(_text_of(module), *given, Converter(conversions))
    write_library(
        module, interface, Path(output), cpu, bool(fastmath), thread_count(threads), resources
    )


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
    return bindings_of(
        analyzed(Interface(_text_of(source), *given, Converter(conversions))), language
    )


def _text_of(source: Source) -> Text:
    """A module is printed in the syntax that has its arguments' names in the signatures."""
    if isinstance(source, ModuleOp):
        return text_of(read_module(source), generic=False)
    return translated(read_text(source))


def write_library(
    source: Source,
    interface: Interface,
    path: Path,
    cpu: str,
    fastmath: bool,
    threads: int | None,
    resources: Mapping[str, object] | None = None,
) -> None:
    with LOCK:
        from rt_types.compiler import building, driver, outputs

        refuse_overwriting(path, [interface.text.name])
        rules = driver.rules_for(source, interface.convert) if interface.convert.conversions else ()
        module = read_module(source, keeps_unknown=bool(rules))
        target = stated_target(functions_in(module), interface.target, interface.index_bits)
        outputs.check_format(path, target)
        stated = interface.checked, interface.convention, interface.results_to_outs
        options = Options(
            cpu, *stated, fastmath, threads, rules, interface.prefix, names_of(resources)
        )
        with replacing(path) as temporary:
            building.build(module, temporary, target, options, interface, resources)


def analyzed(interface: Interface) -> Interface:
    """`interface` with what the bodies show. If we cannot compile them, they show nothing."""
    if interface.is_built:
        return interface
    with LOCK:
        from rt_types.compiler import building, driver, planning

        try:
            rules = (
                driver.rules_for(interface.text, interface.convert)
                if interface.convert.conversions
                else ()
            )
            module, target = driver.as_loops(interface.text, None, rules)
            with room_to_nest():
                summaries, globals = planning.summarize(module, planning.analyze(module, target))
        except Error:
            return interface
    prefix, conventions = (
        interface.prefix,
        [interface.chosen] if interface.chosen else DEFAULT_SYMBOLS,
    )
    taken = {prefix + each.symbol(name) for name in summaries for each in conventions}
    globals = [each for each in globals if building.can_export(each, prefix, taken)]
    return replace(interface, summaries=summaries, globals=globals)
