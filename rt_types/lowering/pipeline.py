"""The passes, in their order."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rt_types.abi.targets import Target
from rt_types.lowering.context import ThreadContext
from rt_types.lowering.control_flow import LowerControlFlow
from rt_types.lowering.declarations import WrapDeclarations
from rt_types.lowering.legality import CheckLowered
from rt_types.lowering.memrefs import LowerMemRefs
from rt_types.lowering.signatures import LowerSignatures
from rt_types.lowering.small_floats import EmulateFloats


def descriptor_passes(target: Target) -> list[ModulePass]:
    """From loops over memrefs to what the emitter takes."""
    options = target.triple, target.index_bits
    return [
        LowerMemRefs(*options),
        EmulateFloats(),
        WrapDeclarations(*options),
        LowerControlFlow(),
        ThreadContext(*options),
        LowerSignatures(*options),
        CheckLowered(),
    ]


def run_passes(module: ModuleOp, passes: list[ModulePass]) -> None:
    context = Context()
    for step in passes:
        step.apply(context, module)
