"""Describing a contraction to `native/contraction/`, which blocks it and has the microkernels.

An operand that is just a strided memref is read in place. Any other gets a closure, which computes
lines of it. That is how conversions, views and layouts fuse into the packing, and an epilogue into
the store.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from rt_types.abi.native_types import struct_storage
from rt_types.abi.values import storage_of
from rt_types.lowering.analysis.contractions import LONG_DEPTH, MIN_DEPTH, MIN_PRODUCTS
from rt_types.lowering.ir import closures, hints, llvm_ops
from rt_types.lowering.ir.builder import Condition, Extent
from rt_types.lowering.ir.closures import Word, in_order, load_word
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.ir.sizes import address_in, magnitude, scratch
from rt_types.lowering.loops import threads
from rt_types.lowering.loops.body import BodyEmitter, Views
from rt_types.lowering.loops.contraction import Contraction
from rt_types.lowering.loops.nest import Access
from rt_types.lowering.loops.tiling import IterationSpace, Level, has_dynamic_order
from rt_types.lowering.memref.elements import slot_bits
from rt_types.native.contraction import structs
from rt_types.native.contraction.structs import COLUMNS, DEPTH, ROWS

_MIN_CARRIED_PRODUCTS = MIN_PRODUCTS // 8
"""Loops that carry the sum are not vectorised, and so are overtaken sooner."""
_RUN_OVERHEAD = 16
"""What the start of a run costs, where an element at a stride of 1 costs 1."""
_ASSUMED_WINDOW = 3
_GRANULE, _GRAIN = 16, 1 << 15
"""Threads take whole vectors. A part of fewer elements would repeat too much of the packing."""


class ContractionCall:
    def __init__(self, space: IterationSpace, found: Contraction) -> None:
        self._space, self._b, self._found = space, space.b, found
        self._width = len(space.starts) + 1
        """The last position is always 0."""
        nothing = Level(-1, 1, (0,) * len(space.starts))
        self._levels = [
            [x for loop in group for x in space.levels if x.loop == loop][::-1] or [nothing]
            for group in found.groups
        ]
        self._sizes = [
            closures.product(self._b, [space.trip_counts[loop] for loop in group])
            for group in found.groups
        ]

    def is_large(self) -> Condition:
        b, is_carried = self._b, self._space.nest.is_carried

        def reaches(size: Word, least: int) -> Condition:
            if isinstance(size, int):
                return size >= least
            return b.cmpi("sge", b.integer(size), b.constant(least, i64))

        least = _MIN_CARRIED_PRODUCTS if is_carried else MIN_PRODUCTS
        is_deep = is_carried or reaches(self._sizes[DEPTH], MIN_DEPTH // 2)
        if not (is_carried or (self._found.groups.rows and self._found.groups.columns)):
            dots = closures.product(b, self._sizes[ROWS:DEPTH])
            is_deep = b.all(reaches(self._sizes[DEPTH], LONG_DEPTH // 2), reaches(dots, 2))
        return b.all(is_deep, reaches(closures.product(b, self._sizes[ROWS:]), least))

    def emit(self) -> None:
        b, (accumulator, product, _) = self._b, self._found
        operands = [
            *self._input(product.operands[0], ROWS, DEPTH),
            *self._input(product.operands[1], DEPTH, COLUMNS),
            *self._input(accumulator.initial, ROWS, COLUMNS),
            *self._output(),
        ]
        level_starts = [sum(map(len, self._levels[:group])) for group in range(5)]
        words = in_order(
            structs.Contraction, width=self._width, sizes=self._sizes, level_starts=level_starts
        )
        words += [*operands, *self._space.starts, 0]
        for level in (level for levels in self._levels for level in levels):
            tile = {"divisor": level.divisor, "radix": level.radix or 0}
            words += in_order(structs.Level, count=level.trip_count, strides=level.strides, **tile)
            words.append(0)
        is_fused = b.has_fma and self._found.may_fuse
        name = f"rt.contraction.run_{accumulator.new.type}{'_fused' * is_fused}"
        batches, rows, columns, depth = self._sizes
        ranges = [threads.Range(batches, 1, 1 << 32)]  # To cut these repeats no packing.
        for group in ROWS, COLUMNS:
            has_panels = self._levels[group][0].radix == structs.PANEL_COLUMNS
            granule = structs.PANEL_COLUMNS if has_panels else _GRANULE
            ranges.append(threads.Range(self._sizes[group], granule, 1))
        # A thin product is bound by memory, as if it had some more rows and columns.
        padded = (closures.total(b, [size, 8]) for size in (rows, columns))
        work = closures.product(b, [batches, depth, *padded])
        is_packed = slot_bits(self._space.nest.written[0].memref) % 8
        job = closures.store_words(b, "contraction", words)
        threads.call(b, name, job, ranges, 0 if is_packed else work, _GRAIN)

    def _input(self, value: SSAValue, *groups: int) -> list[Word]:
        b, space = self._b, self._space
        ops = space.slice_of([value])
        if not ops and value not in space.used_variables:
            memory = scratch(b, f"scalar {groups}", 8, llvm_ops.POINTER)
            llvm_ops.store(b, value, memory, 8)
            return self._operand(0, llvm_ops.number_of(b, memory), [self._width - 1], groups[1])
        if ops[:1] == [value.owner] and (words := self._in_place(ops[0], groups)):
            return words
        return self._by_closure(ops, value, groups)

    def _output(self) -> list[Word]:
        store, result = self._found.accumulator.store, self._found.accumulator.result
        if store.operands[0] is result and (words := self._in_place(store, (ROWS, COLUMNS))):
            return words
        return self._by_closure(self._space.slice_of([], [store], result), result, (ROWS, COLUMNS))

    def _operand(self, code: Word, data: Word, positions: Sequence[int], minor: Word) -> list[Word]:
        mask = sum(1 << position for position in positions)
        return in_order(structs.Operand, code=code, data=data, positions=mask, minor=minor)

    def _in_place(self, op: Operation, groups: Sequence[int]) -> list[Word] | None:
        b, accesses = self._b, self._space.nest.accesses
        access = next((a for a in self._space.strided if op in a.ops), None)
        if access is None or slot_bits(access.memref):
            return None
        number, minor = accesses.index(access), self._minor([access], groups)
        strides = [self._levels[group][0].strides[number] for group in groups]
        chosen: Extent = minor
        if has_dynamic_order(access.type) and 0 not in strides:
            first, second = (magnitude(b, stride) for stride in strides)
            chosen = b.select(b.compare(first, "ult", second), *groups)
        address = address_in(b, access.memref)
        return self._operand(0, address, [number], chosen)

    def _minor(self, accesses: Sequence[Access], groups: Sequence[int]) -> int:
        """The group that has the longest runs at the smallest strides. A tie goes to the last."""
        numbers = list(map(self._space.nest.accesses.index, accesses))

        def cost(group: int) -> float:
            if (level := self._levels[group][0]).loop < 0:
                return float("inf")
            strides = self._space.estimated_strides(level, is_column_major=False)
            memory = sum(min(strides[n], _RUN_OVERHEAD) for n in numbers)
            is_window = group == DEPTH and any(_is_window(a, level.loop) for a in accesses)
            is_short = is_window and not isinstance(level.trip_count, int)
            count = _ASSUMED_WINDOW if is_short else level.estimated_count
            return memory + _RUN_OVERHEAD // max(count, 1)

        return min(reversed(groups), key=cost)

    def _by_closure(
        self, ops: Sequence[Operation], value: SSAValue, groups: Sequence[int]
    ) -> list[Word]:
        b, space = self._b, self._space
        accesses, used = space.nest.accesses_in(ops), space.used_by(ops) | {value}
        positions = [space.nest.accesses.index(a) for a in accesses if a in space.strided]
        variables = enumerate(space.used_variables, len(space.nest.accesses))
        positions += [n for n, variable in variables if variable in used]
        minor = self._minor(accesses, groups)
        with closures.closure(b) as (closure, lines):
            _LinesEmitter(space, ops, value, lines).emit(self._levels[minor][0], positions)
        code, environment = (llvm_ops.number_of(b, pointer) for pointer in closure)
        return self._operand(code, environment, positions, minor)


def _is_window(access: Access, loop: int) -> bool:
    """Whether the loop shares a subscript with another, as in a convolution."""
    return any(row[loop] and sum(map(bool, row)) > 1 for row in access.factors)


class _LinesEmitter(BodyEmitter):
    """The body of an operand's closure. If `ops` end in the store, `value` is loaded from the
    buffer, and else they compute it for the buffer. The last of `at` is its position there."""

    def __init__(
        self, space: IterationSpace, ops: Sequence[Operation], value: SSAValue, lines: SSAValue
    ) -> None:
        super().__init__(space, ops)
        self._value, self._lines = value, lines
        self._align_bytes = storage_of(value.type, self.b.target).align_bytes
        self._buffer = self._pointer("buffer")

    def _field(self, name: str) -> SSAValue:
        offset = struct_storage(structs.Lines, self.b.target).offsets_bytes[name]
        return llvm_ops.advance(self.b, self._lines, offset)

    def _pointer(self, name: str) -> SSAValue:
        return llvm_ops.load(self.b, self._field(name), llvm_ops.POINTER, 4)

    def emit(self, level: Level, positions: Sequence[int]) -> None:
        b, width = self.b, len(level.strides)
        pitch, count, length = (
            load_word(b, self._field(n), 0) for n in ("pitch", "count", "length")
        )
        starts, offsets = self._pointer("starts"), self._pointer("offsets")
        firsts = {n: load_word(b, starts, n) for n in positions}
        strides = [stride if n in firsts else 0 for n, stride in enumerate(level.strides)]
        with hinted_loop(b, count, hints.KEEP_SCALAR) as line:
            row = line * (width + 1)
            at = [
                firsts[n] + load_word(b, offsets, row + n) if n in firsts else 0
                for n in range(width)
            ]
            along = replace(level, strides=(*strides, 1))
            self.innermost(along, length, [*at, line * pitch], hints.INDEPENDENT)

    def iteration(self, at: Sequence[Extent], views: Views) -> None:
        b, value = self.b, self._value
        address = llvm_ops.advance(b, self._buffer, at[-1], value.type)
        if self.body and self.body[-1].name == "memref.store":
            loaded = llvm_ops.load(b, address, value.type, self._align_bytes)
            self.copy(self.body, at, views, {value: loaded})
        else:
            llvm_ops.store(b, self.copy(self.body, at, views)[value], address, self._align_bytes)
