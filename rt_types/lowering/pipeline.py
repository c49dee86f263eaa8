"""The passes, in their order and by their names."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.transforms import get_all_passes
from xdsl.utils.exceptions import ArgSpecParseError

from rt_types.abi.attributes import functions_in, host_target
from rt_types.abi.targets import Target, find_target
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.registry import new_context_with_plugins, plugins
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.errors import ArgumentError, CompileError, Error
from rt_types.lowering.calls.context import ThreadContext
from rt_types.lowering.calls.custom_calls import ConvertCustomCalls, LinkCustomCalls
from rt_types.lowering.calls.declarations import WrapDeclarations
from rt_types.lowering.calls.exports import AddExports
from rt_types.lowering.calls.out_params import ResultsToOuts
from rt_types.lowering.calls.signatures import LowerSignatures
from rt_types.lowering.calls.status import GuardExports
from rt_types.lowering.control_flow import LowerControlFlow
from rt_types.lowering.frontend.affine import LowerAffine
from rt_types.lowering.frontend.dma import LowerDma
from rt_types.lowering.frontend.flatten import FlattenModule
from rt_types.lowering.frontend.index import LowerIndex
from rt_types.lowering.frontend.legalize.lower import Legalize
from rt_types.lowering.frontend.ml_program import LowerMlProgram
from rt_types.lowering.frontend.outputs import LowerOutputs
from rt_types.lowering.frontend.parallel import LowerParallel
from rt_types.lowering.frontend.type_conversion import ConvertTypes
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.lapack.define import DefineLapack
from rt_types.lowering.legality import CheckLowered
from rt_types.lowering.linalg.lower import LowerLinalg
from rt_types.lowering.loops.optimize import OptimizeLoops
from rt_types.lowering.math.complex import LowerComplex
from rt_types.lowering.math.division import CheckDivision
from rt_types.lowering.math.fastmath import AllowFastMath
from rt_types.lowering.math.small_floats import EmulateFloats
from rt_types.lowering.memref.lower import LowerMemRefs
from rt_types.lowering.splitting import SplitFunctions
from rt_types.lowering.tasks.lowering import LowerTasks
from rt_types.lowering.tasks.outlining import OutlineTasks
from rt_types.lowering.tensor.assignment.assign_layouts import AssignLayouts
from rt_types.lowering.tensor.bufferization.bufferize import BufferizeTensors
from rt_types.lowering.tensor.fusion.fuse_tensors import FuseTensors
from rt_types.lowering.tensor.inline_calls import InlineCalls
from rt_types.lowering.tensor.outline_repeats import OutlineRepeats
from rt_types.lowering.vector.lower import LowerVectors

PassClass: TypeAlias = type[ModulePass]

FLATTENING_PASSES: tuple[PassClass, ...] = (FlattenModule, ConvertTypes)
LEGALIZING_PASSES: tuple[PassClass, ...] = (LowerMlProgram, Legalize, ConvertCustomCalls)
LOOP_PASSES: tuple[PassClass, ...] = (
    LinkCustomCalls,
    OutlineTasks,
    LowerAffine,
    LowerParallel,
    LowerDma,
    LowerOutputs,
    LowerIndex,
    OutlineRepeats,
    AssignLayouts,
    InlineCalls,
    FuseTensors,
    BufferizeTensors,
    DefineLapack,
    LowerLinalg,
    LowerVectors,
    AllowFastMath,
    LowerComplex,
)

STRUCTURE_PASSES = (*FLATTENING_PASSES, *LEGALIZING_PASSES, *LOOP_PASSES)
"""From what people write to loops over memrefs, which is what the analyses read."""

DESCRIPTOR_PASSES: tuple[PassClass, ...] = (
    CheckDivision,
    SplitFunctions,
    OptimizeLoops,
    LowerMemRefs,
    EmulateFloats,
    WrapDeclarations,
    LowerControlFlow,
    ThreadContext,
    LowerTasks,
    LowerSignatures,
    CheckLowered,
)
"""From loops over memrefs to what the emitter takes."""

LIBRARY_PASSES: tuple[PassClass, ...] = (
    ResultsToOuts,
    GuardExports,
    *DESCRIPTOR_PASSES[:-2],
    AddExports,
    *DESCRIPTOR_PASSES[-2:],
)
"""The same for code that others call. The JIT has entry points of its own, and needs no exports."""

ALL_PASSES = (*STRUCTURE_PASSES, *LIBRARY_PASSES)

_OPTIONAL: dict[PassClass, str] = {
    AllowFastMath: "fastmath",
    GuardExports: "convention",
    ResultsToOuts: "results_to_outs",
}
"""These run only if that option is set."""

Observer: TypeAlias = Callable[[ModulePass, ModuleOp], AbstractContextManager[object]]
"""Is entered around each pass."""


def _unobserved(step: ModulePass, module: ModuleOp) -> AbstractContextManager[object]:
    return nullcontext()


def run_passes(
    module: ModuleOp,
    passes: Sequence[PassClass],
    target: Target,
    observer: Observer = _unobserved,
    **options: object,
) -> None:
    """Each pass gets those of the options that it has."""
    context = Context()
    given = {**options, "target": target.triple, "index_bits": target.index_bits}
    for kind in passes:
        if kind in _OPTIONAL and not given.get(_OPTIONAL[kind]):
            continue
        step = kind(
            **{field.name: given[field.name] for field in fields(kind) if field.name in given}
        )
        logging.getLogger(__name__).debug(
            "pass %d of %d, %s", ALL_PASSES.index(kind) + 1, len(ALL_PASSES), kind.name
        )
        with observer(step, module):
            step.apply(context, module)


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


PASSES = {kind.name: kind for kind in ALL_PASSES} | {Lower.name: Lower}


def parse_passes(spec: str) -> Sequence[ModulePass]:
    """Our passes, xDSL's and its plug-ins', from a list such as `rt-lower-memrefs{index_bits=32},cse`."""
    if not isinstance(spec, str):
        raise ArgumentError(
            f"expected the names of passes as one string, got {type(spec).__name__}\n"
            "note: put commas between them, as in 'cse,rt-lower'"
        )
    known: dict[str, Callable[[], type[ModulePass]]] = plugins().all_passes | get_all_passes()
    known |= {name: partial(PASSES.__getitem__, name) for name in PASSES}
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
