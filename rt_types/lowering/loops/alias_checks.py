"""The alias checks that allow a nest to be reordered.

Each written access must be disjoint from every other access, or else coincide with it element for
element, as an in-place update does.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import combinations

from xdsl.dialects.builtin import MemRefType, NoneAttr, i64
from xdsl.ir import Block, OpResult, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import product
from rt_types.lowering.analysis.effects import origin_of
from rt_types.lowering.ir.builder import Condition, Extent
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.loops.nest import Access
from rt_types.lowering.loops.tiling import IterationSpace
from rt_types.lowering.memref.elements import slot_bits
from rt_types.types.layouts import LayoutAttr, placement_of


def _origin(memref: SSAValue) -> tuple[str, SSAValue]:
    """The kind of what `memref` is a view of, which is an op's name or `argument`, and its value."""
    memref = origin_of(memref)
    owner = memref.owner
    if not isinstance(owner, Block):
        return owner.name, memref
    parent = owner.parent_op()
    is_argument = parent is not None and parent.name == "func.func" and owner.prev_block is None
    return "argument" * is_argument, memref


def _never_alias(first: Access, second: Access) -> bool:
    """An allocation aliases no other allocation, no argument and no global."""
    (kind, one), (other_kind, other) = _origin(first.memref), _origin(second.memref)
    fresh, kinds = {"memref.alloc", "memref.alloca"}, {kind, other_kind}
    is_known = kinds <= {*fresh, "argument", "memref.get_global"}
    return one is not other and is_known and bool(kinds & fresh)


def _is_dense(type: MemRefType) -> bool:
    return isinstance(type.layout, NoneAttr | LayoutAttr) and not placement_of(type)


def is_constant(access: Access, constants: Collection[str]) -> bool:
    """Whether it reads one of these globals."""
    kind, source = _origin(access.memref)
    if kind != "memref.get_global" or not isinstance(source, OpResult):
        return False
    return reading.text(source.op, "name") in constants


class AliasChecks:
    def __init__(self, space: IterationSpace) -> None:
        self._space, self._b, nest = space, space.b, space.nest
        self._pairs = [p for p in combinations(nest.accesses, 2) if any(a.is_written for a in p)]
        self._byte_range, self._address = cache(self._emit_byte_range), cache(self._emit_address)
        self._last = cache(lambda loop: space.trip_counts[loop] - 1)
        is_pointwise = not nest.reductions and nest.loads_precede_stores
        self.may_coincide = [p for p in self._pairs if is_pointwise and self._may_coincide(*p)]
        """The pairs that may be the same elements. Once the checks pass, all others are disjoint."""

    def emit(self) -> Condition:
        """Whether the checks pass. If a loop has no iterations, the answer does not matter."""
        b, nest = self._b, self._space.nest
        conditions = [c for access in nest.written for c in self._is_injective(access)]
        for pair in self._pairs:
            if not _never_alias(*pair):
                (low, high), (other_low, other_high) = map(self._byte_range, pair)
                disjoint = b.cmpi("ule", high, other_low), b.cmpi("ule", other_high, low)
                coincide = pair in self.may_coincide and self._coincide(*pair)
                conditions.append(b.any(*disjoint, coincide))
        if b.checked:
            conditions += [c for access in nest.accesses for c in self._is_in_bounds(access)]
        return b.all(*conditions)

    def _strides(self, access: Access) -> list[Extent]:
        number = self._space.nest.accesses.index(access)
        return [level.strides[number] for level in self._space.levels if level.divisor == 1]

    def _start(self, access: Access) -> Extent:
        return self._space.starts[self._space.nest.accesses.index(access)]

    def _may_coincide(self, first: Access, second: Access) -> bool:
        shapes = {
            (self._b.element(a.memref).size_bytes, slot_bits(a.memref), *sorted(a.loops))
            for a in (first, second)
        }
        return (
            len(shapes) == 1
            and first.is_written != second.is_written
            and all(access in self._space.strided for access in (first, second))
            and not _never_alias(first, second)
        )

    def _coincide(self, first: Access, second: Access) -> Condition:
        b, numbers = self._b, list(map(self._space.nest.accesses.index, (first, second)))
        pairs = [[level.strides[n] for n in numbers] for level in self._space.levels]
        if slot_bits(first.memref):
            pairs.append([self._start(first), self._start(second)])
        starts = (self._address(a.memref, self._start(a)) for a in (first, second))
        return b.all(b.cmpi("eq", *starts), *(b.compare(one, "eq", other) for one, other in pairs))

    def _range(
        self, start: Extent, spans: Iterable[tuple[Extent, Extent]]
    ) -> tuple[Extent, Extent]:
        """The least and the greatest value of `start`, given each stride and its last multiple."""
        b, low, high = self._b, start, start
        for stride, last in spans:
            span = stride * last
            down = b.select(b.compare(stride, "slt", 0), span, 0)
            low, high = low + down, high + (0 if down == span else span - down)
        return low, high

    def _range_in_loops(self, start: Extent, strides: Iterable[Extent]) -> tuple[Extent, Extent]:
        return self._range(start, ((n, self._last(loop)) for loop, n in enumerate(strides) if n))

    def _emit_byte_range(self, access: Access) -> tuple[SSAValue, SSAValue]:
        """The address of the lowest byte, and the address past the highest."""
        memref, view, bits = access.memref, self._b.view(access.memref), slot_bits(access.memref)
        if _is_dense(access.type):  # Taking the whole memref needs the least code.
            return self._address(memref, 0), self._address(memref, product(view.sizes))
        if placement := placement_of(access.type):
            end = placement.slot_count(view.sizes) + (bits and 7 // bits)
            return self._address(memref, 0), self._address(memref, end)
        if access.is_linear and access.is_unconditional:
            low, high = self._range_in_loops(self._start(access), self._strides(access))
        else:
            lasts = (size - 1 for size in view.sizes)
            low, high = self._range(view.offset, zip(view.strides, lasts, strict=True))
        return self._address(memref, low), self._address(memref, high + 1)

    def _emit_address(self, memref: SSAValue, position: Extent) -> SSAValue:
        return self._b.value("rt.address", [memref, self._b.index(position)], i64)

    def _is_injective(self, access: Access) -> Iterator[Condition]:
        """Each stride must exceed the total span of the strides that are no greater."""
        if _is_dense(access.type) or placement_of(access.type):
            return
        b, every = self._b, self._strides(access)
        strides = {loop: magnitude(b, every[loop]) for loop in sorted(access.loops)}
        spans = {loop: stride * self._last(loop) for loop, stride in strides.items()}
        for loop, stride in strides.items():
            covered: Extent = 0
            for other in strides:
                if other != loop:
                    covered += b.select(b.compare(strides[other], "sle", stride), spans[other], 0)
            yield b.any(b.compare(covered, "slt", stride), b.compare(self._last(loop), "eq", 0))

    def _is_in_bounds(self, access: Access) -> Iterator[Condition]:
        """If this fails, the original nest runs and reports the first index out of bounds."""
        b, firsts = self._b, self._space.first_index[access]
        for first, row, size in zip(
            firsts, access.factors, b.view(access.memref).sizes, strict=True
        ):
            ends = self._range_in_loops(first, row)
            lasts = [self._last(loop) for loop, factor in enumerate(row) if factor]
            yield from (b.compare(n, "ult", size) for n in dict.fromkeys([*ends, *lasts]))
