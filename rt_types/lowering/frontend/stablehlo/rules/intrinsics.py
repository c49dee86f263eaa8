"""The custom calls that XLA itself compiles, for which there is no handler."""

import re

from jaxlib.mlir import ir
from xdsl.dialects.builtin import AnyFloat, i1, i32

from rt_types.dialects.rt.ops import MAX_CHECK_VALUES
from rt_types.lowering.frontend.stablehlo.builder import Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op
from rt_types.lowering.frontend.stablehlo.rules import random_bits
from rt_types.lowering.frontend.stablehlo.rules.control import identity
from rt_types.lowering.frontend.stablehlo.rules.delegation import formula
from rt_types.lowering.frontend.stablehlo.rules.shapes import iota, numbers_in, result_sizes
from rt_types.lowering.frontend.stablehlo.rules.sorting import sorted_along
from rt_types.lowering.frontend.stablehlo.rules.windows import dynamic_reduce_window

_GREATER = "comparison_direction = #stablehlo<comparison_direction GT>"
_TOTAL_ORDER = ", compare_type = #stablehlo<comparison_type TOTALORDER>"


def _called(b: Importer, op: Op) -> ir.Block:
    return b.sources[op.attribute("called_computations")[0].value].regions[0].blocks[0]


def _shape_assertion(b: Importer, op: Op) -> Values:
    """Its message names the other operands as `{0}`, `{1}` and so on."""
    holds, *numbers = op.operands
    pieces = re.split(r"\{([0-9]+)\}", op.value("error_message"))
    if len(pieces) > (most := 2 * MAX_CHECK_VALUES + 1):
        pieces[most - 1 :] = [f"{pieces[most - 1]}..."]
    b.check(
        holds, *(numbers_in(b, numbers[int(x)])[0] if n % 2 else x for n, x in enumerate(pieces))
    )
    return []


def _top_k(b: Importer, op: Op) -> Values:
    values, *given = op.operands
    sizes, types = b.sizes(values), [op.element(0), op.element(0), i1]
    count = numbers_in(b, given[0])[0] if given else result_sizes(b, op)[-1]
    order = _GREATER + _TOTAL_ORDER * isinstance(types[0], AnyFloat)
    axis = len(sizes) - 1
    both = [values, iota(b, i32, sizes, axis)]
    return sorted_along(
        b, both, axis, lambda xs: formula(b, "compare", xs[:2], types, order), count
    )


def _approximate_top_k(b: Importer, op: Op) -> Values:
    """It is exact, as on XLA's CPU."""
    axis = op.attribute("mhlo.backend_config")["reduction_dim"].value
    count = numbers_in(b, op.operands[4])[0] if op.operands[4:] else result_sizes(b, op)[axis]
    return sorted_along(b, op.operands[:2], axis, lambda xs: b.region(_called(b, op), xs)[0], count)


def _function(b: Importer, op: Op) -> Values:
    """Older versions of JAX exported some of CHLO's ops so."""
    name, type = op.value("call_target_name").replace("mhlo.", "math."), op.result_element()
    return [b.elementwise(type, op.operands, lambda *xs: b.value(name, xs, type))]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("annotate_device_placement", "LayoutConstraint", "Sharding"), identity),
    **dict.fromkeys(("ApproxTopK", "stablehlo.dynamic_approx_top_k"), _approximate_top_k),
    **dict.fromkeys(("mhlo.topk", "stablehlo.dynamic_top_k"), _top_k),
    **dict.fromkeys(("mhlo.erf", "mhlo.tan"), _function),
    "AllocateBuffer": lambda b, op: [
        b.filled(b.number(0, op.result_element()), result_sizes(b, op))
    ],
    "stablehlo.dynamic_rng_bit_generator": random_bits.RULES["rng_bit_generator"],
    "shape_assertion": _shape_assertion,
    "stablehlo.dynamic_reduce_window": lambda b, op: dynamic_reduce_window(b, op, _called(b, op)),
}
