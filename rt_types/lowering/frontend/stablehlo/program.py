"""The whole way from StableHLO to a module of ours, and the table of all rules."""

from jaxlib.mlir import ir
from xdsl.dialects.builtin import ModuleOp, i32

from rt_types.dialects.syntax.jax_constants import BLOB_CALL
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ParseError
from rt_types.lowering.frontend.stablehlo import reading
from rt_types.lowering.frontend.stablehlo.blobs import attach_blobs
from rt_types.lowering.frontend.stablehlo.builder import Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op
from rt_types.lowering.frontend.stablehlo.rules import (
    constants,
    contractions,
    control,
    elementwise,
    fft,
    indexing,
    intrinsics,
    normalization,
    random_bits,
    reductions,
    shapes,
    solvers,
    sorting,
    windows,
)
from rt_types.lowering.frontend.stablehlo.rules.custom_calls import custom_call
from rt_types.lowering.frontend.stablehlo.rules.delegation import whole

_COLLECTIVES = """all_gather all_reduce all_to_all async_done async_start collective_broadcast
collective_permute cross-replica-sum reduce_scatter""".split()


def _refusing(reason: str, remedy: str) -> Rule:
    def rule(b: Importer, op: Op) -> Values:
        raise op.refuse(reason, remedy)

    return rule


def _custom_call(b: Importer, op: Op) -> Values:
    """jaxlib verifies nothing about a custom call, so the rule of a target may find anything."""
    if (target := op.value("call_target_name")) not in _TARGETS:
        return custom_call(b, op)
    try:
        return [value for value, _ in zip(_TARGETS[target](b, op), op.result_types, strict=True)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"its operands, results or attributes are not those that XLA's {target} has"
        raise op.refuse(reason, "export it again, or give your own call another name") from error


_TARGETS = {**intrinsics.RULES, BLOB_CALL: constants.detached}

_collective = _refusing("a collective needs other devices", "lower the function for one device")
_transfer = _refusing("there is no host to exchange data with", "use arguments and results")

_STABLEHLO: dict[str, Rule] = {
    **constants.RULES,
    **contractions.RULES,
    **control.RULES,
    **elementwise.RULES,
    **fft.RULES,
    **indexing.RULES,
    **normalization.RULES,
    **random_bits.RULES,
    **reductions.RULES,
    **shapes.RULES,
    **solvers.RULES,
    **sorting.RULES,
    **windows.RULES,
    **dict.fromkeys(_COLLECTIVES, _collective),
    **dict.fromkeys(("infeed", "outfeed", "recv", "send"), _transfer),
    **dict.fromkeys(("partition_id", "replica_id"), lambda b, op: [b.constant(0, i32)]),
    "custom_call": _custom_call,
}

RULES: dict[str, Rule] = {f"stablehlo.{name}": rule for name, rule in _STABLEHLO.items()} | {
    "func.call": control.call,
    "sdy.manual_computation": _collective,
    "sdy.reshard": control.identity,
    "sdy.sharding_constraint": control.identity,
    "shape.shape_of": shapes.shape_as_tensor,
}


def _public(source: ir.Module, functions: dict[str, ir.Operation]) -> list[str]:
    """JAX leaves its comparators and the like public too, but nobody calls those from outside."""
    uses: list[str] = []

    def note(op: ir.Operation) -> ir.WalkResult:
        if op.name == "stablehlo.custom_call" and "called_computations" in op.attributes:
            uses.extend(symbol.value for symbol in op.attributes["called_computations"])
        return ir.WalkResult.ADVANCE

    stated = {name: str(f.opview.sym_visibility) for name, f in functions.items()}
    public = [name for name, visibility in stated.items() if visibility in ("None", '"public"')]
    if len(public) > 1:
        source.operation.walk(note)
    return [name for name in public if name not in uses]


def module_of(text: Text) -> ModuleOp:
    source = reading.read(text)
    try:
        with room_to_nest():
            importer = Importer(source, text.name, RULES, whole)
            module = importer.run(_public(source, importer.sources))
            attach_blobs(module, text)
    except (RuntimeError, UnicodeError) as error:
        # These are how jaxlib fails to make a `str`.
        if not isinstance(error, UnicodeError) and "conversion error" not in str(error):
            raise
        raise ParseError(f"{text.name} has a name that is not UTF-8\nnote: rename it") from None
    return module
