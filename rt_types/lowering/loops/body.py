"""Emitting the body of a nest at given positions, and the innermost loop around it."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.lowering.ir import hints
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.hints import hinted_loop
from rt_types.lowering.ir.symbols import WRITES_ALL
from rt_types.lowering.loops.alias_checks import is_constant
from rt_types.lowering.loops.tiling import IterationSpace, Level
from rt_types.lowering.memref.elements import slot_bits

Views = Mapping[int, SSAValue]
"""What replaces the memrefs of some accesses."""


class BodyEmitter:
    """Throughout, `at` holds the current values of what `Level.strides` advance."""

    def __init__(self, space: IterationSpace, body: Sequence[Operation]) -> None:
        self.space, self.b, self.body, accesses = space, space.b, body, space.nest.accesses
        self._numbers = {op: n for n, access in enumerate(accesses) for op in access.ops}
        self.alias_hints: list[dict[str, Attribute]] = [{} for _ in accesses]
        used = {self._numbers.get(op) for top in body for op in ops_in(top)}
        self.bits = [slot_bits(a.memref) * (n in used) for n, a in enumerate(accesses)]

    def innermost(
        self, level: Level, count: Extent, at: Sequence[Extent], hint: str | None
    ) -> None:
        packed = {n: bits for n, bits in enumerate(self.bits) if bits % 8}
        if packed and all(level.strides[n] == 1 and 8 % bits == 0 for n, bits in packed.items()):
            done = self._whole_bytes(level, count, at, packed, hint)
            count, at = count - done, advanced(at, level, done)
        with hinted_loop(self.b, count, hints.KEEP_SCALAR if packed else hint) as i:
            self.iteration(advanced(at, level, i), {})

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
        b, group = self.b, 8 // min(packed.values())

        def advance(memref: SSAValue, size_bytes: Extent) -> SSAValue:
            return b.advance(memref, size_bytes, 1, memref.type)

        are_aligned = (b.compare(at[n] % (8 // bits), "eq", 0) for n, bits in packed.items())
        groups = b.select(b.all(*are_aligned), count // group, 0)
        firsts = {
            n: advance(self.space.nest.accesses[n].memref, at[n] // (8 // bits))
            for n, bits in packed.items()
        }
        with hinted_loop(b, groups, hint) as i:
            views = {n: advance(firsts[n], i * (group * bits // 8)) for n, bits in packed.items()}
            for lane in range(group):
                positions = advanced(at, level, i * group + lane)
                self.iteration([lane if n in packed else p for n, p in enumerate(positions)], views)
        return groups * group

    def iteration(self, at: Sequence[Extent], views: Views) -> None:
        self.copy(self.body, at, views)

    def copy(
        self,
        ops: Sequence[Operation],
        at: Sequence[Extent],
        views: Views,
        given: Mapping[SSAValue, SSAValue] = {},
    ) -> dict[SSAValue, SSAValue]:
        """Emit some ops of the body, with `given` in place of some values. Gives the new values."""
        b, space = self.b, self.space
        values = map(b.index, at[len(space.nest.accesses) :])
        copies = {**dict(zip(space.used_variables, values, strict=False)), **given}
        for top in ops:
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
        return copies

    def _access(
        self, op: Operation, operands: Sequence[SSAValue], at: Sequence[Extent], views: Views
    ) -> Sequence[SSAValue]:
        b, number, is_store = self.b, self._numbers[op], op.name == "memref.store"
        access, position = self.space.nest.accesses[number], at[number]
        if access not in self.space.strided:
            position = b.position(access.memref, b.extents(operands[is_store + 1 :]))
        new = b.access(op, operands[:is_store], views.get(number, access.memref), position)
        new.attributes |= self.alias_hints[number]
        if is_store and number in views and op in self.body:  # The unrolled body fills a byte.
            new.attributes[WRITES_ALL] = UnitAttr()
        if not access.is_written and number not in views and is_constant(access, b.constants):
            new.attributes[hints.INVARIANT] = UnitAttr()
        return new.results


def advanced(at: Sequence[Extent], level: Level, iterations: Extent) -> list[Extent]:
    products = {stride: iterations * stride for stride in dict.fromkeys(level.strides)}
    return [value + products[stride] for value, stride in zip(at, level.strides, strict=True)]
