"""When a nest may run in another order: what it writes overlaps nothing, or only element for element."""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import combinations

from xdsl.dialects.builtin import MemRefType, NoneAttr, i64
from xdsl.ir import Block, OpResult, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import product
from rt_types.lowering.analysis.effects import origin_of
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Condition, Extent
from rt_types.lowering.ir.sizes import magnitude
from rt_types.lowering.loops.nest import Access
from rt_types.lowering.loops.space import Space
from rt_types.lowering.memref.bounds import reach
from rt_types.lowering.memref.packed import byte_of
from rt_types.types.layouts import LayoutAttr, placement_of


def _origin(memref: SSAValue) -> tuple[str, SSAValue]:
    """What `memref` is a view of, and its kind: an op's name, or `argument`."""
    memref = origin_of(memref)
    owner = memref.owner
    if not isinstance(owner, Block):
        return owner.name, memref
    parent = owner.parent_op()
    is_argument = parent is not None and parent.name == "func.func" and owner.prev_block is None
    return "argument" * is_argument, memref


def _are_apart(first: Access, second: Access) -> bool:
    """Fresh memory is no other allocation, argument or global."""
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


class Guards:
    def __init__(self, space: Space) -> None:
        self._space, self._f, self._b, nest = space, space.f, space.f.b, space.nest
        self._pairs = [p for p in combinations(nest.accesses, 2) if any(a.is_written for a in p)]
        self._bytes, self._address = cache(self._measure), cache(self._locate)
        self._last = cache(lambda loop: space.counts[loop] - 1)
        is_pointwise = not nest.reduced and nest.loads_first
        self.twins = [pair for pair in self._pairs if is_pointwise and self._may_coincide(*pair)]
        """The pairs that may be the same elements. All others are apart, once `all` holds."""

    def all(self) -> Condition:
        """Emits the checks. Where a loop has no turns, their answer does not matter."""
        b, nest = self._b, self._space.nest
        conditions = [c for access in nest.written for c in self._is_one_to_one(access)]
        for pair in self._pairs:
            if not _are_apart(*pair):
                (low, high), (other_low, other_high) = map(self._bytes, pair)
                is_apart = b.cmpi("ule", high, other_low), b.cmpi("ule", other_high, low)
                conditions.append(b.any(*is_apart, pair in self.twins and self._coincide(*pair)))
        if self._f.checked:
            conditions += [c for access in nest.accesses for c in self._is_in_bounds(access)]
        return b.all(*conditions)

    def _steps(self, access: Access) -> list[Extent]:
        track = self._space.nest.accesses.index(access)
        return [digit.steps[track] for digit in self._space.digits if digit.divisor == 1]

    def _start(self, access: Access) -> Extent:
        return self._space.starts[self._space.nest.accesses.index(access)]

    def _may_coincide(self, first: Access, second: Access) -> bool:
        shapes = {
            (self._f.element(a.memref).size_bytes, self._f.slot_bits(a.memref), *sorted(a.loops))
            for a in (first, second)
        }
        return (
            len(shapes) == 1
            and first.is_written != second.is_written
            and all(access in self._space.stepped for access in (first, second))
            and not _are_apart(first, second)
        )

    def _coincide(self, first: Access, second: Access) -> Condition:
        b, tracks = self._b, list(map(self._space.nest.accesses.index, (first, second)))
        pairs = [[digit.steps[track] for track in tracks] for digit in self._space.digits]
        if self._f.slot_bits(first.memref):
            pairs.append([self._start(first), self._start(second)])
        is_level = b.cmpi("eq", *(self._address(a, self._start(a)) for a in (first, second)))
        return b.all(is_level, *(b.compare(one, "eq", other) for one, other in pairs))

    def _ends(self, start: Extent, steps: list[Extent]) -> tuple[Extent, Extent]:
        """The least and the most that `start` becomes, if each loop adds its step."""
        b, low, high = self._b, start, start
        for loop, step in enumerate(steps):
            span = step and step * self._last(loop)
            down = b.select(b.compare(step, "slt", 0), span, 0)
            low, high = low + down, high + (0 if down == span else span - down)
        return low, high

    def _measure(self, access: Access) -> tuple[SSAValue, SSAValue]:
        """The address of the lowest byte, and that past the highest."""
        memref, view = access.memref, self._f.ranked(access.memref).view
        if _is_dense(access.type):  # All of it, which takes the least code.
            return self._address(access, 0), self._address(access, product(view.sizes))
        if placement_of(access.type) or not (access.is_linear and access.is_certain):
            low, high = reach(self._f, memref)
        else:
            low, high = self._ends(self._start(access), self._steps(access))
        bits = self._f.slot_bits(memref)
        return self._address(access, low), self._address(access, high + (1 + (bits and 7 // bits)))

    def _locate(self, access: Access, position: Extent) -> SSAValue:
        """As a number, since a pointer that leaves its memory would be poison."""
        f, b, memref = self._f, self._b, access.memref
        if position == 0:
            return llvm_ops.number_of(b, f.ranked(memref).aligned)
        if (bits := f.slot_bits(memref)) % 8:
            distance = b.integer(byte_of(position, bits)[0])
        else:
            factors = b.integer(position), b.integer(bits // 8 or f.element(memref).size_bytes)
            distance = b.value("arith.muli", factors, i64)
        return b.value("arith.addi", [self._address(access, 0), distance], i64)

    def _is_one_to_one(self, access: Access) -> Iterator[Condition]:
        """Each step is longer than all the turns of those that are no longer."""
        if _is_dense(access.type) or placement_of(access.type):
            return
        b, every = self._b, self._steps(access)
        steps = {loop: magnitude(b, every[loop]) for loop in sorted(access.loops)}
        spans = {loop: step * self._last(loop) for loop, step in steps.items()}
        for loop, step in steps.items():
            covered: Extent = 0
            for other in steps:
                if other != loop:
                    covered += b.select(b.compare(steps[other], "sle", step), spans[other], 0)
            yield b.any(b.compare(covered, "slt", step), b.compare(self._last(loop), "eq", 0))

    def _is_in_bounds(self, access: Access) -> Iterator[Condition]:
        """If not, the loops as written find the first index that is out of bounds."""
        b, sizes = self._b, self._f.ranked(access.memref).view.sizes
        for first, row, size in zip(
            self._space.origins[access], access.factors, sizes, strict=True
        ):
            ends = self._ends(first, list(row))
            lasts = [self._last(loop) for loop, factor in enumerate(row) if factor]
            yield from (b.compare(n, "ult", size) for n in dict.fromkeys([*ends, *lasts]))
