"""`linalg.softmax` as generic forms: `exp(x - max(x))`, divided by its sum, along one axis."""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.linalg.bodies import Body
from rt_types.dialects.linalg.checks import softmax_outline
from rt_types.dialects.linalg.form import Generic, element_of, iterators_for, projection, shape_of
from rt_types.lowering.ir.builder import Builder, Index
from rt_types.lowering.ir.sizes import new_memref
from rt_types.lowering.linalg.bounds import Bounds
from rt_types.lowering.linalg.loops import emit_loops


def emit_softmax(b: Builder, op: Operation) -> None:
    source, target = op.operands
    bounds = Bounds(b, softmax_outline(op), op.name)
    element, lengths = element_of(source), bounds.lengths
    kept = [axis for axis in range(len(lengths)) if axis != reading.integer(op, "dimension")]
    sizes = [lengths[axis] for axis in kept]
    dynamic = [size.value for size in sizes if isinstance(size, Index)]
    type = MemRefType(element, [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes])
    (rows,) = new_memref(b, type, dynamic).results

    def step(formula: Callable[[Body], SSAValue], *operands: SSAValue) -> None:
        """The last operand is the output. `rows` is broadcast along the axis, or reduces it."""
        loops = len(shape_of(operands[0])) if len(operands) == 1 else len(lengths)
        maps = tuple(
            projection(loops, range(loops) if len(shape_of(value)) == loops else kept)
            for value in operands
        )
        body = Body([element] * len(operands))
        block = body.yielding(formula(body))
        form = Generic(operands[:-1], operands[-1:], maps, iterators_for(maps[-1]), block)
        emit_loops(b, form, bounds, kept if len(operands) == 1 else None)

    step(lambda s: s.real(-math.inf, element), rows)
    # Upstream takes `maxnumf`. A NaN spoils its whole row either way, and this one vectorises.
    step(lambda s: s.value("arith.maximumf", s.block.args, element), source, rows)
    step(lambda s: s.apply("exp", s.apply("sub", *s.inputs)), source, rows, target)
    step(lambda s: s.real(0.0, element), rows)
    step(lambda s: s.apply("add", *s.block.args), target, rows)
    step(lambda s: s.apply("div", s.output, *s.inputs), rows, target)
    b.op("memref.dealloc", [rows])
