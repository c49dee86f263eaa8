"""Emitting accesses by position, which is how optimised loops address their memrefs.

A position counts the slots from a memref's aligned pointer, whatever its layout. The ops that take
one are listed in `dialects/rt/buffers.py`, and `rt-lower-memrefs` turns them into pointers.
"""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from itertools import count

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.layout.algebra.placement import Placement
from rt_types.layout.algebra.strided import UNKNOWN, Strided
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index, integer_attribute
from rt_types.lowering.ir.sizes import size_of
from rt_types.lowering.memref.elements import StoredElement, stored_element
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import descriptor_view


@lru_cache(maxsize=64)
def _base_type(element: Attribute, memory_space: Attribute) -> MemRefType:
    return MemRefType(element, [], memory_space=memory_space)


class LoopBuilder(Builder):
    """There is one for each function. `constants` are the names of the constant globals."""

    def __init__(
        self,
        function: Operation,
        target: Target,
        checked: bool = False,
        constants: Collection[str] = (),
        threads: int | None = None,
        has_fma: bool = False,
    ) -> None:
        super().__init__(function)
        self.target, self.checked, self.constants = target, checked, constants
        self.threads, self.has_fma = threads, has_fma
        self.alias_scopes = count()
        self.pending: dict[Operation, Placement] = {}
        """Placeholders for positions in tiled memrefs, which `split_loops` replaces with code.
        Their operands are the sizes and then the index."""
        self.view = cache(self._read_view)

    def element(self, memref: SSAValue) -> StoredElement:
        return stored_element(memref.type, self.target)

    def _read_view(self, memref: SSAValue) -> Strided[Index]:
        """The offset, sizes and strides. The dynamic ones are read where `memref` is defined."""
        type = reading.type_of(memref, MemRefType)
        stated, rank = descriptor_view(type), type.get_num_dims()
        assert stated is not None
        static = [stated.offset, *stated.sizes, *stated.strides]
        with self.after(memref):
            if placement_of(type) or UNKNOWN not in static:
                dynamic = {
                    1 + axis: size_of(self, memref, axis)
                    for axis, size in enumerate(stated.sizes)
                    if size is UNKNOWN
                }
            else:
                base = _base_type(type.element_type, type.memory_space)
                types = [base, *[INDEX] * len(static)]
                _, *fields = self.op("memref.extract_strided_metadata", [memref], types).results
                dynamic = {number: Index(field, self) for number, field in enumerate(fields)}
        offset, *rest = (n if isinstance(n, int) else dynamic[at] for at, n in enumerate(static))
        return Strided(offset, tuple(rest[:rank]), tuple(rest[rank:]))

    def position(self, memref: SSAValue, index: Sequence[Extent]) -> Extent:
        view, placement = self.view(memref), placement_of(memref.type)
        if placement is None:
            return view.position(index)
        if all(isinstance(subscript, int) for subscript in index):
            found: Extent = placement.position(view.sizes, index)
            return found
        numbers = [self.index(number) for number in (*view.sizes, *index)]
        op = self.op("builtin.unrealized_conversion_cast", numbers, [INDEX])
        self.pending[op] = placement
        return Index(op.results[0], self)

    def load(self, memref: SSAValue, position: Extent, type: Attribute) -> SSAValue:
        return self.value("rt.load", [memref, self.index(position)], type)

    def store(self, value: SSAValue, memref: SSAValue, position: Extent) -> Operation:
        return self.op("rt.store", [value, memref, self.index(position)])

    def access(
        self, op: Operation, stored: Sequence[SSAValue], memref: SSAValue, position: Extent
    ) -> Operation:
        """The counterpart of a `memref.load` or `memref.store`. `stored` has the latter's value."""
        name = "rt.store" if stored else "rt.load"
        new = self.op(name, [*stored, memref, self.index(position)], op.result_types)
        new.attributes |= op.attributes
        return new

    def advance(
        self, memref: SSAValue, count: Extent, unit_bytes: int, type: Attribute
    ) -> SSAValue:
        """A view whose positions start `count * unit_bytes` bytes after those of `memref`."""
        op = self.op("rt.advance", [memref, self.index(count)], [type])
        op.attributes["unit_bytes"] = integer_attribute(unit_bytes)
        return op.results[0]
