"""`rt-lower-dma`: a CPU has no DMA engine, so a transfer is a loop, and its wait a no-op."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rt_types.dialects.common import reading
from rt_types.dialects.memref.dma import Place, transfer_of
from rt_types.layout.algebra.strided import Strided, product
from rt_types.lowering.ir.builder import Builder, Extent, Index
from rt_types.lowering.ir.rules import Rule, apply_rules
from rt_types.lowering.ir.sizes import size_of


def _space(place: Place) -> int:
    space = reading.type_of(place.memref, MemRefType).memory_space
    return space.value.data if isinstance(space, IntegerAttr) else 0


def _element_after(b: Builder, place: Place, distance: Extent) -> list[SSAValue]:
    """The memref and the index of the element that is `distance` further on, in row-major order."""
    sizes = [size_of(b, place.memref, axis) for axis in range(len(place.indices))]
    dense: Strided[Index] = Strided.row_major(sizes)
    position = dense.position(b.extents(place.indices)) + distance
    count = product(sizes)
    message = ("memref.dma_start reaches element ", position, " of ", count)
    b.check(b.compare(position, "ult", count), *message)
    quotients = (b.arithmetic("arith.divsi", position, stride) for stride in dense.strides)
    index = (b.arithmetic("arith.remsi", *pair) for pair in zip(quotients, sizes, strict=True))
    return [place.memref, *map(b.index, index)]


def _start(b: Builder, op: Operation) -> Sequence[SSAValue]:
    """The stride applies to the slower memory, which has the lower space; in a tie, to the source."""
    source, target, length, _, striding = transfer_of(op)
    with b.loop(b.extent(length)) as done:
        distances: list[Extent] = [done, done]
        if striding:
            stride, run = map(b.extent, striding)
            b.check(
                b.compare(run, "sgt", 0), "memref.dma_start takes ", run, " elements at each stride"
            )
            runs, rest = (b.arithmetic(name, done, run) for name in ("arith.divsi", "arith.remsi"))
            distances[_space(target) < _space(source)] = runs * stride + rest
        element = reading.type_of(source.memref, MemRefType).element_type
        value = b.value("memref.load", _element_after(b, source, distances[0]), element)
        b.op("memref.store", [value, *_element_after(b, target, distances[1])])
    return []


RULES: dict[str, Rule] = {"memref.dma_start": _start, "memref.dma_wait": lambda b, op: []}


class LowerDma(ModulePass):
    name = "rt-lower-dma"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
