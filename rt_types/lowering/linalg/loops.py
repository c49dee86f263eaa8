"""Emitting a generic form as a nest of `scf.for`, in the order of its iterators."""

from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.dialects.builtin import MemRefType, UnitAttr, UnknownLoc
from xdsl.ir import Block, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from rt_types.dialects.common import reading
from rt_types.dialects.linalg.form import Generic
from rt_types.dialects.linalg.sizes import linear
from rt_types.lowering.ir.affine import emit_affine
from rt_types.lowering.ir.builder import Builder, Extent, Index
from rt_types.lowering.ir.editing import erase, replace
from rt_types.lowering.ir.symbols import WRITES_ALL
from rt_types.lowering.linalg.bounds import Bounds
from rt_types.types.layouts import placement_of


def emit_loops(
    b: Builder, form: Generic, bounds: Bounds, loops: Sequence[int] | None = None
) -> None:
    """This consumes the form's body. Of the loops that `bounds` has checked, it may have only some."""
    lengths = bounds.lengths if loops is None else [bounds.lengths[loop] for loop in loops]
    with ExitStack() as nest:
        point = [nest.enter_context(b.loop(length)) for length in lengths]
        subscripts = [[evaluate(b, expr, point) for expr in map.results] for map in form.maps]
        bounds.check_point(subscripts)
        accesses = [
            [operand, *map(b.index, indices)]
            for operand, indices in zip(form.operands, subscripts, strict=True)
        ]
        for argument, access in zip(form.body.args, accesses, strict=True):
            if not isinstance(access[0].type, MemRefType):
                argument.replace_all_uses_with(access[0])
            elif argument.first_use is not None:
                argument.replace_all_uses_with(b.value("memref.load", access, argument.type))
        results = _inline(b, form.body, point)
        outputs = slice(len(form.inputs), None)
        for result, access, map_ in zip(
            results, accesses[outputs], form.maps[outputs], strict=True
        ):
            store = b.op("memref.store", [result, *access])
            distinct = {expr for expr in map_.results if isinstance(expr, AffineDimExpr)}
            if placement_of(access[0].type) and len(distinct) == len(map_.results):
                store.attributes[WRITES_ALL] = UnitAttr()


def evaluate(b: Builder, expr: AffineExpr, point: Sequence[Extent]) -> Extent:
    """A linear subscript is emitted in the simplified form whose range `Bounds` has checked."""
    if line := linear(expr):
        return sum((point[loop] * factor for loop, factor in line.factors.items()), line.constant)
    return emit_affine(b, expr, point)


def _inline(b: Builder, body: Block, point: Sequence[Index]) -> Sequence[SSAValue]:
    """Move the ops of `body` to the cursor, and give what it yields."""
    for op in [op for op in body.walk() if op.name == "linalg.index"]:
        replace(op, [point[reading.integer(op, "dim")].value])
    *ops, last = body.ops
    for op in ops:
        op.detach()
        if isinstance(op.location, UnknownLoc):
            op.location = b.location
        b.insert(op)
    results = tuple(last.operands)
    erase(last)
    return results
