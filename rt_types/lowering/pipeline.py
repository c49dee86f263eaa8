"""Running passes: those of the table in `passes.py`, and those that a user names."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, fields
from functools import cache, partial
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError

from rt_types.abi.attributes import functions_in, host_target
from rt_types.abi.targets import Target, find_target
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.registry import new_context_with_plugins, plugins
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.errors import ArgumentError, CompileError, Error
from rt_types.lowering.analysis.usage import used_in
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.passes import ALL_PASSES, PASSES, Pass

Observer: TypeAlias = Callable[[ModulePass, ModuleOp], AbstractContextManager[object]]
"""Is entered around each pass."""


def _unobserved(step: ModulePass, module: ModuleOp) -> AbstractContextManager[object]:
    return nullcontext()


def run_passes(
    module: ModuleOp,
    passes: Sequence[Pass],
    target: Target,
    observer: Observer = _unobserved,
    **options: object,
) -> None:
    """Each pass gets those of the options that it has. Without an observer, idle passes are skipped."""
    context, used = Context(), cache(partial(used_in, module))
    given = {**options, "target": target.triple, "index_bits": target.index_bits}
    for each in passes:
        if each.option and not given.get(each.option):
            continue
        if each.only_for and observer is _unobserved and used().isdisjoint(each.only_for.split()):
            continue
        kind = each.load()
        step = kind(
            **{field.name: given[field.name] for field in fields(kind) if field.name in given}
        )
        logging.getLogger(__name__).debug(
            "pass %d of %d, %s", ALL_PASSES.index(each) + 1, len(ALL_PASSES), kind.name
        )
        with observer(step, module):
            step.apply(context, module)
        used.cache_clear()


@dataclass(frozen=True)
class Lower(TargetPass):
    """All the passes, in order."""

    name = "rt-lower"

    checked: bool = False
    convention: str | None = None
    results_to_outs: bool = False
    fastmath: bool = False
    threads: int | None = None
    map: tuple[str, ...] = ()
    prefix: str = ""

    def apply(self, ctx: Context, op: ModuleOp, observer: Observer = _unobserved) -> None:
        target = find_target(self.target, host_target(functions_in(op), self.index_bits).index_bits)
        flags = {k: v for k, v in asdict(self).items() if k != "target"}
        run_passes(op, ALL_PASSES, target, observer, **flags)


def parse_passes(spec: str) -> Sequence[ModulePass]:
    """Our passes, xDSL's and its plug-ins', from a list such as `rt-lower-memrefs{index_bits=32},cse`."""
    from xdsl.universe import XDSL_UNIVERSE  # Few programs need it.

    if not isinstance(spec, str):
        raise ArgumentError(
            f"expected the names of passes as one string, got {type(spec).__name__}\n"
            "note: put commas between them, as in 'cse,rt-lower'"
        )
    known = plugins().all_passes | XDSL_UNIVERSE.all_passes
    known |= {name: each.load for name, each in PASSES.items()}
    try:
        return PassPipeline.parse_spec(known, spec).passes
    except (ValueError, ArgSpecParseError) as error:
        raise ArgumentError(f"{error}\nnote: our passes are {', '.join(PASSES)}") from None


def run_and_verify(
    module: ModuleOp, passes: Sequence[ModulePass], observer: Observer = _unobserved
) -> None:
    """Run passes that a user chose, who may have put them in any order."""
    context = new_context_with_plugins()
    with room_to_nest():
        for step in passes:
            try:
                if isinstance(step, Lower):
                    step.apply(context, module, observer)
                else:
                    with observer(step, module):
                        step.apply(context, module)
            except Error:
                raise
            except Exception as error:
                raise CompileError(f"the pass {step.name} failed: {error!r}") from error
            verify(module)
