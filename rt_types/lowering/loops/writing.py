"""Emitting one version of a nest, with what LLVM may assume of it."""

from collections.abc import Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import Extent, array_attribute
from rt_types.lowering.ir.editing import replace
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.ir.symbols import WRITES_ALL
from rt_types.lowering.loops import strips
from rt_types.lowering.loops.alias_checks import is_constant
from rt_types.lowering.loops.interchange import Version
from rt_types.lowering.loops.nest import Access, index_of
from rt_types.lowering.loops.space import Digit, Space, quotient

_SUMS_AT_ONCE = 4
_LONGEST_REPEATED_BODY = 16


class Writer:
    """`twins` are the pairs of accesses that may be the same elements."""

    def __init__(
        self, space: Space, twins: Sequence[tuple[Access, Access]], version: Version
    ) -> None:
        self._space, self._f, self._b, self._version = space, space.f, space.f.b, version
        nest = space.nest
        self._tracks = {op: n for n, access in enumerate(nest.accesses) for op in access.ops}
        self._scopes = {access: next(space.f.scopes) for access in nest.written}
        self._apart = {
            access: tuple(
                scope
                for other, scope in self._scopes.items()
                if other is not access and {(access, other), (other, access)}.isdisjoint(twins)
            )
            for access in nest.accesses
        }
        self._bits = [space.f.slot_bits(access.memref) for access in nest.accesses]

    def write(self) -> None:
        """The scopes hold for one run of the nest: the next may have other memrefs."""
        start = self._b.op("llvm.mlir.zero", (), [llvm_ops.POINTER])
        start.attributes[hints.DECLARES] = array_attribute(tuple(self._scopes.values()))
        self._nest(self._version.digits, self._space.starts, {})

    def _count(self, digit: Digit, done: Extent) -> Extent:
        """`done` is what the higher digits of its counter amount to."""
        b, total, divisor = self._b, digit.total, digit.divisor
        if digit.radix and isinstance(total, int) and total % (digit.radix * divisor) == 0:
            return digit.radix
        count = quotient(b, total - done + (divisor - 1), divisor)
        return b.arithmetic("arith.minsi", count, digit.radix) if digit.radix else count

    def _nest(
        self, digits: Sequence[Digit], at: Sequence[Extent], done: Mapping[int, Extent]
    ) -> None:
        digit, *inner = digits
        before = done.get(digit.loop, 0)
        count = self._count(digit, before)
        if not inner:
            self._innermost(digit, count, at)
            return
        if len(inner) == 1 and count != 1:
            pair, length = (
                (digit, inner[0]),
                partial(self._count, inner[0], done.get(inner[0].loop, 0)),
            )
            if tracks := strips.crossing(self._space, *pair):
                self._in_strips(pair, count, length(), at, tracks)
                return
            if self._waits_for_sums(*pair):
                turns = self._side_by_side(pair, count, length(), at)
                count, at = count - turns, _moved(at, digit, turns)
        if count == 1:
            self._nest(inner, at, done)
        elif count != 0:
            with hinted_loop(self._b, count, hints.AS_IT_IS) as turn:
                so_far = {} if digit.divisor == 1 else {digit.loop: before + turn * digit.divisor}
                self._nest(inner, _moved(at, digit, turn), {**done, **so_far})

    def _in_strips(
        self,
        digits: tuple[Digit, Digit],
        count: Extent,
        length: Extent,
        at: Sequence[Extent],
        tracks: Sequence[int],
    ) -> None:
        b, (outer, inner) = self._b, digits
        height = strips.height_of(self._space, tracks)
        with hinted_loop(b, quotient(b, count + (height - 1), height), hints.AS_IT_IS) as number:
            rows = b.arithmetic("arith.minsi", count - number * height, height)
            at = _moved(at, outer, number * height)
            turned = {
                n: strips.strip_of(self._space, n, at[n], digits, rows, length) for n in tracks
            }
            with (
                hinted_loop(b, rows, hints.AS_IT_IS) as row,
                hinted_loop(b, length, hints.INDEPENDENT) as column,
            ):
                places = _moved(_moved(at, outer, row), inner, column)
                for n, strip in turned.items():
                    places[n] = row * strip.pitch + column
                self._body(places, {n: strip.first for n, strip in turned.items()})

    def _waits_for_sums(self, outer: Digit, inner: Digit) -> bool:
        """Whether each turn of `inner` waits for the last, while those of `outer` are independent."""
        nest, steps = self._space.nest, zip(outer.steps, self._space.nest.accesses, strict=False)
        return (
            nest.reduced & {outer.loop, inner.loop} == {inner.loop} != {outer.loop}
            and not (nest.may_regroup or self._version.is_strided or any(self._bits))
            and len(self._space.body) <= _LONGEST_REPEATED_BODY
            and all(isinstance(step, int) for step, access in steps if access.is_written)
        )

    def _side_by_side(
        self, digits: tuple[Digit, Digit], count: Extent, length: Extent, at: Sequence[Extent]
    ) -> Extent:
        """Run several sums at once, each in its order. Gives how many this ran in all."""
        b, (outer, inner) = self._b, digits
        groups = quotient(b, count, _SUMS_AT_ONCE)
        with hinted_loop(b, groups, hints.AS_IT_IS) as group:
            firsts = [_moved(at, outer, group * _SUMS_AT_ONCE + n) for n in range(_SUMS_AT_ONCE)]
            with hinted_loop(b, length, hints.AS_IT_IS) as turn:
                for first in firsts:
                    self._body(_moved(first, inner, turn), {})
        return groups * _SUMS_AT_ONCE

    def _innermost(self, digit: Digit, count: Extent, at: Sequence[Extent]) -> None:
        is_parallel = digit.loop not in self._space.nest.reduced
        hint = hints.INDEPENDENT if is_parallel else None
        packed = {n: bits for n, bits in enumerate(self._bits) if bits % 8}
        if packed and all(digit.steps[n] == 1 and 8 % bits == 0 for n, bits in packed.items()):
            turns = self._whole_bytes(digit, count, at, packed, hint)
            count, at = count - turns, _moved(at, digit, turns)
        with hinted_loop(
            self._b, count, hints.AS_IT_IS if packed or self._version.is_strided else hint
        ) as n:
            self._body(_moved(at, digit, n), {})

    def _whole_bytes(
        self,
        digit: Digit,
        count: Extent,
        at: Sequence[Extent],
        packed: Mapping[int, int],
        hint: str | None,
    ) -> Extent:
        """Run a byte at a time, if all that is packed starts at one. Gives the turns that this ran."""
        f, b, group = self._f, self._b, 8 // min(packed.values())
        starts = (b.compare(at[n] % (8 // bits), "eq", 0) for n, bits in packed.items())
        groups = b.select(b.all(*starts), count // group, 0)
        firsts = {n: f.address_at(self._space.nest.accesses[n].memref, at[n]) for n in packed}
        with hinted_loop(b, groups, hint) as turn:
            bases = {
                n: llvm_ops.advance(b, firsts[n], turn * (group * packed[n] // 8)) for n in packed
            }
            for lane in range(group):
                places = _moved(at, digit, turn * group + lane)
                self._body(
                    [lane if n in packed else place for n, place in enumerate(places)], bases
                )
        return groups * group

    def _body(self, at: Sequence[Extent], bases: Mapping[int, SSAValue]) -> None:
        """The positions of the accesses in `bases` count from those addresses."""
        b, space = self._b, self._space
        values = map(b.index, at[len(space.nest.accesses) :])
        copies = dict(zip(space.counters, values, strict=True))
        for top in space.body:
            if top in self._tracks:
                operands = [copies.get(value, value) for value in top.operands]
                copies.update(zip(top.results, self._access(top, operands, at, bases), strict=True))
                continue
            b.insert(copy := top.clone(copies, clone_name_hints=False))
            for old, new in list(zip(top.walk(), copy.walk(), strict=True)):
                if old in self._tracks:
                    assert new.parent is not None
                    with b.at(new.parent, new):
                        replace(new, self._access(old, new.operands, at, bases))

    def _access(
        self,
        op: Operation,
        operands: Sequence[SSAValue],
        at: Sequence[Extent],
        bases: Mapping[int, SSAValue],
    ) -> list[SSAValue]:
        f, track = self._f, self._tracks[op]
        access, position = self._space.nest.accesses[track], at[track]
        if access not in self._space.stepped:
            index = operands[len(operands) - len(index_of(op)) + 1 :]
            position = f.position(access.memref, f.b.extents(index))
        before, results = self._last(), []
        if op.name == "memref.load":
            results.append(f.load_at(access.memref, position, bases.get(track)))
        else:
            fills_byte = track in bases and op in self._space.body
            is_alone = WRITES_ALL in op.attributes or fills_byte
            f.store_at(operands[0], access.memref, position, is_alone, bases.get(track))
        new = self._last()
        while new is not None and new is not before:
            if new.name in hints.MEMORY_OPS:
                self._mark(new, access, may_be_copy=track in bases)
            new = new.prev_op
        return results

    def _last(self) -> Operation | None:
        return self._b.anchor.prev_op if self._b.anchor else self._b.block.last_op

    def _mark(self, op: Operation, access: Access, may_be_copy: bool) -> None:
        if access in self._scopes:
            op.attributes[hints.WITHIN] = array_attribute((self._scopes[access],))
        if not (access.is_written or may_be_copy) and is_constant(access, self._f.constants):
            op.attributes[hints.INVARIANT] = UnitAttr()
        if self._apart[access]:
            op.attributes[hints.APART] = array_attribute(self._apart[access])


def _moved(at: Sequence[Extent], digit: Digit, turns: Extent) -> list[Extent]:
    products = {step: turns * step for step in dict.fromkeys(digit.steps)}
    return [place + products[step] for place, step in zip(at, digit.steps, strict=True)]
