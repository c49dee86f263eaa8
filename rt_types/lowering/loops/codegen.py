"""Emitting one version of a nest, with the alias scopes and loop hints that LLVM may rely on."""

from collections.abc import Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import Extent, array_attribute
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.ir.symbols import WRITES_ALL
from rt_types.lowering.loops.alias_checks import is_constant
from rt_types.lowering.loops.interchange import Version
from rt_types.lowering.loops.nest import Access
from rt_types.lowering.loops.tiling import IterationSpace, Level, quotient
from rt_types.lowering.loops.transposition import pack_panel, panel_height, transposed_inputs
from rt_types.lowering.memref.elements import slot_bits

_JAM_FACTOR = 4
_MAX_JAMMED_BODY = 16


class NestEmitter:
    """Throughout, `at` holds the current values of what `Level.strides` advance."""

    def __init__(
        self, space: IterationSpace, may_coincide: Sequence[tuple[Access, Access]], version: Version
    ) -> None:
        self._space, self._b, self._version, nest = space, space.b, version, space.nest
        self._numbers = {op: n for n, access in enumerate(nest.accesses) for op in access.ops}
        self._scopes = {access: next(space.b.alias_scopes) for access in nest.written}
        self._hints = [self._alias_hints(access, may_coincide) for access in nest.accesses]
        self._bits = [slot_bits(access.memref) for access in nest.accesses]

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
        start = self._b.op("llvm.mlir.zero", (), [llvm_ops.POINTER])
        start.attributes[hints.DECLARES] = array_attribute(tuple(self._scopes.values()))
        self._loops(self._version.levels, self._space.starts, {})

    def _count(self, level: Level, done: Extent) -> Extent:
        """`done` counts the iterations of the original loop that precede this tile."""
        b, total, divisor = self._b, level.trip_count, level.divisor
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
            if inputs := transposed_inputs(self._space, *pair):
                self._in_panels(pair, count, length(), at, inputs)
                return
            if self._is_latency_bound(*pair):
                jammed = self._unroll_and_jam(pair, count, length(), at)
                count, at = count - jammed, _advanced(at, level, jammed)
        if count == 1:
            self._loops(inner, at, done)
        elif count != 0:
            with hinted_loop(self._b, count, hints.KEEP_SCALAR) as i:
                so_far = {} if level.divisor == 1 else {level.loop: before + i * level.divisor}
                self._loops(inner, _advanced(at, level, i), {**done, **so_far})

    def _in_panels(
        self,
        levels: tuple[Level, Level],
        count: Extent,
        length: Extent,
        at: Sequence[Extent],
        inputs: Sequence[int],
    ) -> None:
        b, (outer, inner), height = self._b, levels, panel_height(self._space, inputs)
        with hinted_loop(b, quotient(b, count + (height - 1), height), hints.KEEP_SCALAR) as number:
            rows = b.arithmetic("arith.minsi", count - number * height, height)
            at = _advanced(at, outer, number * height)
            panels = {n: pack_panel(self._space, n, at[n], levels, rows, length) for n in inputs}
            with (
                hinted_loop(b, rows, hints.KEEP_SCALAR) as row,
                hinted_loop(b, length, hints.INDEPENDENT) as column,
            ):
                at = _advanced(_advanced(at, outer, row), inner, column)
                for n, panel in panels.items():
                    at[n] = row * panel.row_stride + column
                self._body(at, {n: panel.memref for n, panel in panels.items()})

    def _is_latency_bound(self, outer: Level, inner: Level) -> bool:
        """Whether `inner` is an ordered reduction, and the iterations of `outer` are independent."""
        nest, strides = (
            self._space.nest,
            zip(outer.strides, self._space.nest.accesses, strict=False),
        )
        return (
            nest.reductions & {outer.loop, inner.loop} == {inner.loop} != {outer.loop}
            and not (nest.may_reassociate or self._version.has_dynamic_strides or any(self._bits))
            and len(self._space.body) <= _MAX_JAMMED_BODY
            and all(isinstance(stride, int) for stride, access in strides if access.is_written)
        )

    def _unroll_and_jam(
        self, levels: tuple[Level, Level], count: Extent, length: Extent, at: Sequence[Extent]
    ) -> Extent:
        """Interleave several reductions, each in its order. Gives the iterations that this covers."""
        b, (outer, inner) = self._b, levels
        groups = quotient(b, count, _JAM_FACTOR)
        with hinted_loop(b, groups, hints.KEEP_SCALAR) as group:
            firsts = [_advanced(at, outer, group * _JAM_FACTOR + n) for n in range(_JAM_FACTOR)]
            with hinted_loop(b, length, hints.KEEP_SCALAR) as i:
                for first in firsts:
                    self._body(_advanced(first, inner, i), {})
        return groups * _JAM_FACTOR

    def _innermost(self, level: Level, count: Extent, at: Sequence[Extent]) -> None:
        hint = None if level.loop in self._space.nest.reductions else hints.INDEPENDENT
        packed = {n: bits for n, bits in enumerate(self._bits) if bits % 8}
        if packed and all(level.strides[n] == 1 and 8 % bits == 0 for n, bits in packed.items()):
            done = self._whole_bytes(level, count, at, packed, hint)
            count, at = count - done, _advanced(at, level, done)
        is_scalar = packed or self._version.has_dynamic_strides
        with hinted_loop(self._b, count, hints.KEEP_SCALAR if is_scalar else hint) as i:
            self._body(_advanced(at, level, i), {})

    def _whole_bytes(
        self,
        level: Level,
        count: Extent,
        at: Sequence[Extent],
        packed: Mapping[int, int],
        hint: str | None,
    ) -> Extent:
        """Unroll by a byte of packed elements, if all packed accesses start at the edge of a byte.
        Gives the iterations that this covers."""
        b, group = self._b, 8 // min(packed.values())

        def advance(memref: SSAValue, size_bytes: Extent) -> SSAValue:
            return b.advance(memref, size_bytes, 1, memref.type)

        are_aligned = (b.compare(at[n] % (8 // bits), "eq", 0) for n, bits in packed.items())
        groups = b.select(b.all(*are_aligned), count // group, 0)
        firsts = {
            n: advance(self._space.nest.accesses[n].memref, at[n] // (8 // bits))
            for n, bits in packed.items()
        }
        with hinted_loop(b, groups, hint) as i:
            views = {n: advance(firsts[n], i * (group * bits // 8)) for n, bits in packed.items()}
            for lane in range(group):
                positions = _advanced(at, level, i * group + lane)
                self._body([lane if n in packed else p for n, p in enumerate(positions)], views)
        return groups * group

    def _body(self, at: Sequence[Extent], views: Mapping[int, SSAValue]) -> None:
        """`views` replace the memrefs of some accesses."""
        b, space = self._b, self._space
        values = map(b.index, at[len(space.nest.accesses) :])
        copies = dict(zip(space.used_variables, values, strict=True))
        for top in space.body:
            if top in self._numbers:
                operands = [copies.get(value, value) for value in top.operands]
                copies.update(zip(top.results, self._access(top, operands, at, views), strict=True))
                continue
            b.insert(copy := top.clone(copies, clone_name_hints=False))
            for old, new in zip(ops_in(top), ops_in(copy), strict=True):
                if old in self._numbers:
                    assert new.parent is not None
                    with b.at(new.parent, new):
                        replace(new, self._access(old, new.operands, at, views))

    def _access(
        self,
        op: Operation,
        operands: Sequence[SSAValue],
        at: Sequence[Extent],
        views: Mapping[int, SSAValue],
    ) -> Sequence[SSAValue]:
        b, number, is_store = self._b, self._numbers[op], op.name == "memref.store"
        access, position = self._space.nest.accesses[number], at[number]
        if access not in self._space.strided:
            position = b.position(access.memref, b.extents(operands[is_store + 1 :]))
        new = b.access(op, operands[:is_store], views.get(number, access.memref), position)
        new.attributes |= self._hints[number]
        if (
            is_store and number in views and op in self._space.body
        ):  # The unrolled body fills a byte.
            new.attributes[WRITES_ALL] = UnitAttr()
        if not access.is_written and number not in views and is_constant(access, b.constants):
            new.attributes[hints.INVARIANT] = UnitAttr()
        return new.results


def _advanced(at: Sequence[Extent], level: Level, iterations: Extent) -> list[Extent]:
    products = {stride: iterations * stride for stride in dict.fromkeys(level.strides)}
    return [value + products[stride] for value, stride in zip(at, level.strides, strict=True)]
