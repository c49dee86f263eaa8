"""Emitting one version of a nest, with the alias scopes and loop hints that LLVM may rely on."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod

from xdsl.ir import Attribute, SSAValue

from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import Extent, array_attribute
from rt_types.lowering.ir.conditionals import only_if
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.loops.body import BodyEmitter, Views, advanced
from rt_types.lowering.loops.extremes import EXTREMES, extreme_of, find_extreme
from rt_types.lowering.loops.interchange import Version
from rt_types.lowering.loops.nest import Access
from rt_types.lowering.loops.selection import MIN_LENGTH, deciding_stretch
from rt_types.lowering.loops.tiling import IterationSpace, Level, quotient
from rt_types.lowering.loops.transposition import pack_panel, panel_height, transposed_inputs

_JAM_FACTOR = 4
_MAX_JAMMED_BODY = 16
_MAX_UNROLLED = 160
"""This many ops hold a 5×5 window of a depthwise convolution."""


class NestEmitter(BodyEmitter):
    def __init__(
        self, space: IterationSpace, may_coincide: Sequence[tuple[Access, Access]], version: Version
    ) -> None:
        super().__init__(space, space.body)
        self._version, nest = version, space.nest
        self._scopes = {access: next(space.b.alias_scopes) for access in nest.written}
        self.alias_hints = [self._alias_hints(access, may_coincide) for access in nest.accesses]
        self._selection = space.selection_along(version.levels[-1])
        self._unrolled = self._window()

    def _window(self) -> list[Level]:
        """The reductions, if they are so few that the innermost loop can hold their unrolled bodies."""
        levels, reductions = self._version.levels, self.space.nest.reductions
        window = [level for level in levels if level.loop in reductions]
        size = prod(level.estimated_count for level in window) * len(self.body)
        is_static = all(isinstance(level.trip_count, int) for level in window)
        is_plain = all(level.is_untiled for level in levels) and not any(self.bits)
        is_outside = levels[-1].loop not in reductions and not self._version.has_dynamic_strides
        return window if is_static and is_plain and is_outside and size <= _MAX_UNROLLED else []

    def _alias_hints(
        self, access: Access, may_coincide: Sequence[tuple[Access, Access]]
    ) -> dict[str, Attribute]:
        own = [self._scopes[access]] if access.is_written else []
        others = [
            scope
            for other, scope in self._scopes.items()
            if other is not access and {(access, other), (other, access)}.isdisjoint(may_coincide)
        ]
        lists = {hints.WITHIN: own, hints.APART: others}
        return {name: array_attribute(tuple(scopes)) for name, scopes in lists.items() if scopes}

    def emit(self) -> None:
        """The scopes hold for one execution of the nest, since the next may have other memrefs."""
        start = self.b.op("llvm.mlir.zero", (), [llvm_ops.POINTER])
        start.attributes[hints.DECLARES] = array_attribute(tuple(self._scopes.values()))
        levels = [x for x in self._version.levels if x not in self._unrolled]
        self._loops(levels, self.space.starts, {})

    def _count(self, level: Level, done: Extent) -> Extent:
        """`done` counts the iterations of the original loop that precede this tile."""
        b, total, divisor = self.b, level.trip_count, level.divisor
        if level.radix and isinstance(total, int) and total % (level.radix * divisor) == 0:
            return level.radix
        count = quotient(b, total - done + (divisor - 1), divisor)
        return b.arithmetic("arith.minsi", count, level.radix) if level.radix else count

    def _loops(
        self, levels: Sequence[Level], at: Sequence[Extent], done: Mapping[int, Extent]
    ) -> None:
        level, *inner = levels
        before = done.get(level.loop, 0)
        count = self._count(level, before)
        if not inner:
            self._innermost(level, count, at)
            return
        if len(inner) == 1 and count != 1:
            pair = level, inner[0]
            length = partial(self._count, inner[0], done.get(inner[0].loop, 0))
            if inputs := transposed_inputs(self.space, *pair):
                self._in_panels(pair, count, length(), at, inputs)
                return
            if self._is_latency_bound(*pair):
                jammed = self._unroll_and_jam(pair, count, length(), at)
                count, at = count - jammed, advanced(at, level, jammed)
        if count == 1:
            self._loops(inner, at, done)
        elif count != 0:
            with hinted_loop(self.b, count, hints.KEEP_SCALAR) as i:
                so_far = {} if level.divisor == 1 else {level.loop: before + i * level.divisor}
                self._loops(inner, advanced(at, level, i), {**done, **so_far})

    def _in_panels(
        self,
        levels: tuple[Level, Level],
        count: Extent,
        length: Extent,
        at: Sequence[Extent],
        inputs: Sequence[int],
    ) -> None:
        b, (outer, inner), height = self.b, levels, panel_height(self.space, inputs)
        with hinted_loop(b, quotient(b, count + (height - 1), height), hints.KEEP_SCALAR) as number:
            rows = b.arithmetic("arith.minsi", count - number * height, height)
            at = advanced(at, outer, number * height)
            panels = {n: pack_panel(self.space, n, at[n], levels, rows, length) for n in inputs}
            with (
                hinted_loop(b, rows, hints.KEEP_SCALAR) as row,
                hinted_loop(b, length, hints.INDEPENDENT) as column,
            ):
                at = advanced(advanced(at, outer, row), inner, column)
                for n, panel in panels.items():
                    at[n] = row * panel.row_stride + column
                self.iteration(at, {n: panel.memref for n, panel in panels.items()})

    @property
    def _finds_extremes(self) -> bool:
        """Such a reduction runs in vectors only if it is long, and is slow as a scalar chain."""
        accumulator = self.space.nest.accumulator
        name = getattr(accumulator.new.owner, "name", None) if accumulator else None
        return bool(self._selection) or name in EXTREMES

    def _is_latency_bound(self, outer: Level, inner: Level) -> bool:
        """Whether `inner` is an ordered reduction, and the iterations of `outer` are independent."""
        nest = self.space.nest
        strides = zip(outer.strides, self.space.nest.accesses, strict=False)
        return (
            nest.reductions & {outer.loop, inner.loop} == {inner.loop} != {outer.loop}
            and (self._finds_extremes or not nest.may_reassociate)
            and not (self._version.has_dynamic_strides or any(self.bits))
            and len(self.space.body) <= _MAX_JAMMED_BODY
            and all(isinstance(stride, int) for stride, access in strides if access.is_written)
        )

    def _unroll_and_jam(
        self, levels: tuple[Level, Level], count: Extent, length: Extent, at: Sequence[Extent]
    ) -> Extent:
        """Interleave several reductions, each in its order. Gives the iterations that this covers."""
        b, (outer, inner) = self.b, levels
        is_scalar = not self._finds_extremes or b.compare(length, "slt", MIN_LENGTH)
        if is_scalar is False:
            return 0
        groups = b.select(is_scalar, quotient(b, count, _JAM_FACTOR), 0)
        with hinted_loop(b, groups, hints.KEEP_SCALAR) as group:
            firsts = [advanced(at, outer, group * _JAM_FACTOR + n) for n in range(_JAM_FACTOR)]
            with hinted_loop(b, length, hints.KEEP_SCALAR) as i:
                for first in firsts:
                    self.iteration(advanced(first, inner, i), {})
        return groups * _JAM_FACTOR

    def _innermost(self, level: Level, count: Extent, at: Sequence[Extent]) -> None:
        def value_at(value: SSAValue, i: Extent) -> SSAValue:
            ops = self.space.slice_of([value])
            return self.copy(ops, advanced(at, level, i), {}).get(value, value)

        hint = None if level.loop in self.space.nest.reductions else hints.INDEPENDENT
        if self._version.has_dynamic_strides:
            hint = hints.KEEP_SCALAR
        elif hint is None and (extreme := find_extreme(self.space, level)):
            (_, old, new, _, store), op = extreme
            with only_if(self.b, self.b.compare(count, "sgt", 0)):
                element = partial(value_at, op.operands[op.operands[0] is old])
                result = extreme_of(self.b, op, count, value_at(old, 0), element)
                self.copy(self.space.slice_of([], [store], new), at, {}, {new: result})
            return
        elif hint is None and (found := self._selection):
            best, element = value_at(found.best, 0), partial(value_at, found.element)
            first, length = deciding_stretch(self.b, found, count, best, element)
            self.innermost(level, length, advanced(at, level, first), hints.KEEP_SCALAR)
            return
        self.innermost(level, count, at, hint)

    def iteration(self, at: Sequence[Extent], views: Views) -> None:
        points = [at]
        for level in self._unrolled:
            points = [advanced(p, level, i) for p in points for i in range(level.estimated_count)]
        for point in points:
            self.copy(self.body, point, views)
