"""`rt.build`. It stands in this layer because it runs code: the host computes a library's constants."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.attributes import functions_in, stated_target
from rt_types.abi.interface import Interface
from rt_types.abi.targets import DEFAULT_INDEX_BITS
from rt_types.arguments import diagnosed, thread_count
from rt_types.compiler.artifact import Options
from rt_types.compiler.constants.storage import Storage, names_of
from rt_types.compiler.interfaces import stated_text
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import Source
from rt_types.files import refuse_overwriting, replacing
from rt_types.foreign.dynamo import untraced
from rt_types.locking import LOCK
from rt_types.runtime.module import compile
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
    module = read_module(source) if isinstance(source, ModuleOp) else stated_text(source)
    interface = Interface(stated_text(module), *given, Converter(conversions))
    write_library(
        module, interface, Path(output), cpu, bool(fastmath), thread_count(threads), resources
    )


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
        storage = Storage(
            interface.text.blobs, resources, partial(compile, cpu="generic", threads=1)
        )
        with replacing(path) as temporary:
            building.build(module, temporary, target, options, interface, storage)
