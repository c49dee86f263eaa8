"""The alias checks that allow a nest to be reordered.

Each written access must be disjoint from every other access, or else coincide with it element for
element, as an in-place update does.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import combinations

from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Block, OpResult, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import product
from rt_types.lowering.analysis.effects import origin_of
from rt_types.lowering.ir.builder import Condition, Extent
from rt_types.lowering.ir.sizes import address_in, magnitude
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.nest import Access
from rt_types.lowering.loops.tiling import IterationSpace
from rt_types.lowering.memref.elements import slot_bits
from rt_types.types.layouts import LayoutAttr, placement_of

ByteRange = tuple[SSAValue, SSAValue]
"""The address of the lowest byte, and the address past the highest."""

_FRESH = {"memref.alloc", "memref.alloca"}


def _origin(memref: SSAValue) -> tuple[str, SSAValue]:
    """The kind of what `memref` is a view of, which is an op's name or `argument`, and its value."""
    memref = origin_of(memref)
    owner = memref.owner
    if not isinstance(owner, Block):
        return owner.name, memref
    parent = owner.parent_op()
    is_argument = parent is not None and parent.name == "func.func" and owner.prev_block is None
    return "argument" * is_argument, memref


def is_fresh(memref: SSAValue) -> bool:
    """Whether it views an allocation of this function."""
    return _origin(memref)[0] in _FRESH


def never_alias(first: SSAValue, second: SSAValue) -> bool:
    """An allocation aliases no other allocation, no argument and no global."""
    (kind, one), (other_kind, other) = _origin(first), _origin(second)
    kinds = {kind, other_kind}
    is_known = kinds <= {*_FRESH, "argument", "memref.get_global"}
    return one is not other and is_known and bool(kinds & _FRESH)


def may_overlap_itself(memref: SSAValue) -> bool:
    """Whether it has strides, which may give two indices one address."""
    layout = reading.type_of(memref, MemRefType).layout
    return not isinstance(layout, NoneAttr | LayoutAttr) and not placement_of(memref.type)


def is_injective(b: LoopBuilder, spans: Sequence[tuple[Extent, Extent]]) -> Iterator[Condition]:
    """Given each stride and its last multiple: each must exceed the span of those no greater."""
    strides = [magnitude(b, stride) for stride, _ in spans]
    lengths = [stride * last for stride, (_, last) in zip(strides, spans, strict=True)]
    for n, (stride, (_, last)) in enumerate(zip(strides, spans, strict=True)):
        covered: Extent = 0
        for other in (other for other in range(len(spans)) if other != n):
            covered += b.select(b.compare(strides[other], "sle", stride), lengths[other], 0)
        yield b.any(b.compare(covered, "slt", stride), b.compare(last, "eq", 0))


def _extremes(
    b: LoopBuilder, start: Extent, spans: Iterable[tuple[Extent, Extent]]
) -> tuple[Extent, Extent]:
    """The least and the greatest value of `start`, given each stride and its last multiple."""
    low, high = start, start
    for stride, last in spans:
        span = stride * last
        down = b.select(b.compare(stride, "slt", 0), span, 0)
        low, high = low + down, high + (0 if down == span else span - down)
    return low, high


def byte_range(b: LoopBuilder, memref: SSAValue) -> ByteRange:
    view, bits = b.view(memref), slot_bits(memref)
    if may_overlap_itself(memref):
        lasts = (size - 1 for size in view.sizes)
        low, high = _extremes(b, view.offset, zip(view.strides, lasts, strict=True))
        return address_in(b, memref, low), address_in(b, memref, high + 1)
    placement = placement_of(memref.type)
    end = (
        placement.slot_count(view.sizes) + (bits and 7 // bits)
        if placement
        else product(view.sizes)
    )
    return address_in(b, memref, 0), address_in(b, memref, end)


def are_disjoint(b: LoopBuilder, first: ByteRange, second: ByteRange) -> Condition:
    return b.any(b.cmpi("ule", first[1], second[0]), b.cmpi("ule", second[1], first[0]))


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
        self._byte_range = cache(self._emit_byte_range)
        self._address = cache(partial(address_in, space.b))
        self._last = cache(lambda loop: space.trip_counts[loop] - 1)
        is_pointwise = not nest.reductions and nest.loads_precede_stores
        self.may_coincide = [p for p in self._pairs if is_pointwise and self._may_coincide(*p)]
        """The pairs that may be the same elements. Once the checks pass, all others are disjoint."""

    def emit(self) -> Condition:
        """Whether the checks pass. If a loop has no iterations, the answer does not matter."""
        b, nest = self._b, self._space.nest
        conditions = [c for access in nest.written for c in self._is_injective(access)]
        for pair in self._pairs:
            if not never_alias(pair[0].memref, pair[1].memref):
                disjoint = are_disjoint(b, *map(self._byte_range, pair))
                coincide = pair in self.may_coincide and self._coincide(*pair)
                conditions.append(b.any(disjoint, coincide))
        if b.checked:
            conditions += [c for access in nest.accesses for c in self._is_in_bounds(access)]
        return b.all(*conditions)

    def usually_pass(self) -> bool:
        """Whether they compare only different arguments. A recurrence, say, fails them every time."""
        origins = [tuple(_origin(access.memref) for access in pair) for pair in self._pairs]
        return all(one != other and one[0] == other[0] == "argument" for one, other in origins)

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
            and not never_alias(first.memref, second.memref)
        )

    def _coincide(self, first: Access, second: Access) -> Condition:
        b, numbers = self._b, list(map(self._space.nest.accesses.index, (first, second)))
        pairs = [[level.strides[n] for n in numbers] for level in self._space.levels]
        if slot_bits(first.memref):
            pairs.append([self._start(first), self._start(second)])
        starts = (self._address(a.memref, self._start(a)) for a in (first, second))
        return b.all(b.cmpi("eq", *starts), *(b.compare(one, "eq", other) for one, other in pairs))

    def _range_in_loops(self, start: Extent, strides: Iterable[Extent]) -> tuple[Extent, Extent]:
        spans = ((n, self._last(loop)) for loop, n in enumerate(strides) if n)
        return _extremes(self._b, start, spans)

    def _emit_byte_range(self, access: Access) -> ByteRange:
        """Where the whole memref is taken, that needs less code or is all that is known."""
        if not (may_overlap_itself(access.memref) and access.is_linear and access.is_unconditional):
            return byte_range(self._b, access.memref)
        low, high = self._range_in_loops(self._start(access), self._strides(access))
        return self._address(access.memref, low), self._address(access.memref, high + 1)

    def _is_injective(self, access: Access) -> Iterator[Condition]:
        if may_overlap_itself(access.memref):
            strides = self._strides(access)
            spans = [(strides[loop], self._last(loop)) for loop in sorted(access.loops)]
            yield from is_injective(self._b, spans)

    def _is_in_bounds(self, access: Access) -> Iterator[Condition]:
        """If this fails, the original nest runs and reports the first index out of bounds."""
        b, firsts = self._b, self._space.first_index[access]
        for first, row, size in zip(
            firsts, access.factors, b.view(access.memref).sizes, strict=True
        ):
            ends = self._range_in_loops(first, row)
            lasts = [self._last(loop) for loop, factor in enumerate(row) if factor]
            yield from (b.compare(n, "ult", size) for n in dict.fromkeys([*ends, *lasts]))
