"""Packing a contraction's loop-invariant matrix, such as an RNN's weights, once before the loop."""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from rt_types.dialects.linalg.form import Generic
from rt_types.layout.xla.values import Layout
from rt_types.lowering.ir import traits
from rt_types.lowering.tensor.fusion.builder import Extents, TensorBuilder, ranked
from rt_types.native.contraction.structs import PANEL_COLUMNS
from rt_types.types.tensors import layout_of, with_layout

_ELEMENTS = range((8 << 10) + 1, (256 << 10) + 1)
"""A smaller matrix stays in the L1 cache as it is. A larger one would leave the L2 cache anyway."""


def packed_ahead(b: TensorBuilder, op: Operation, form: Generic) -> list[SSAValue]:
    """The inputs of a contraction, where such a matrix is replaced by its copy in panels."""
    inputs, output = list(form.inputs), form.maps[-1].results
    columns = output[layout_of(ranked(op.results[0])).minor_to_major[0]]
    for n, (matrix, map) in enumerate(zip(form.inputs, form.maps, strict=False)):
        loop, type = _outermost_loop_after(matrix, op), matrix.type
        if not loop or not isinstance(type, TensorType) or not type.has_static_shape():
            continue
        depth = [x for x in map.results if isinstance(x, AffineDimExpr) and x not in output]
        is_factor = type.element_type == ranked(op.results[0]).element_type and len(depth) == 1
        if not is_factor or len(map.results) != 2 or columns not in map.results:
            continue
        across, sizes = map.results.index(columns), type.get_shape()
        is_whole = sizes[across] % PANEL_COLUMNS == 0 and not layout_of(type).tiles
        if is_whole and type.element_count() in _ELEMENTS:
            layout = Layout([across, 1 - across], [(sizes[1 - across], PANEL_COLUMNS)])
            assert loop.parent is not None
            with b.at(loop.parent, loop):
                inputs[n] = _copy(b, matrix, with_layout(type, layout))
    return inputs


def _outermost_loop_after(value: SSAValue, op: Operation) -> Operation | None:
    """Of the loops directly around `op`, the outermost in which `value` is invariant."""
    found = None
    while (loop := (found or op).parent_op()) and loop.name in traits.LOOPS:
        if loop.is_ancestor(value.owner):
            break
        found = loop
    return found


def _copy(b: TensorBuilder, matrix: SSAValue, type: TensorType) -> SSAValue:
    """As loops, since a producer would be inlined again."""

    def step(so_far: SSAValue, index: Extents, loops: int) -> SSAValue:
        return b.write(b.read(matrix, index, loops), so_far, index)

    return b.update(b.empty(type, type.get_shape()), type.get_shape(), step)
