"""Reading a perfect nest of `scf.for` that only computes, loads and stores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import INDEX
from rt_types.lowering.ir.traits import is_pure
from rt_types.types.shaped import AnyMemRefType

Form: TypeAlias = tuple[tuple[SSAValue | None, int], ...]
"""A sum of values, each with its factor. That of None is the constant."""

ACCESSES = ("memref.load", "memref.store")

_MOST_LOOPS = 12
_MOST_PAIRS = 32
"""Of a written access and another: each pair may cost a check."""
_LARGEST_FACTOR = 2**16
_LINEAR = ("arith.addi", "arith.subi", "arith.muli")
_HOISTED = {*_LINEAR, "arith.constant", "arith.index_cast", "memref.dim"}
_REGROUPED_INTEGERS = ("addi", "andi", "maxsi", "maxui", "minsi", "minui", "muli", "ori", "xori")
_REGROUPED_FLOATS = ("addf", "maximumf", "maxnumf", "minimumf", "minnumf", "mulf")


@dataclass(eq=False)
class Access:
    """The loads and stores of one memref at one index."""

    memref: SSAValue
    forms: tuple[Form, ...]
    factors: list[list[int]]
    """For each axis and each loop, how far a turn moves the subscript. A guess unless `is_linear`."""
    is_linear: bool
    ops: list[Operation] = field(default_factory=list)

    @property
    def type(self) -> MemRefType:
        return reading.type_of(self.memref, MemRefType)

    @property
    def is_written(self) -> bool:
        return any(op.name == "memref.store" for op in self.ops)

    @property
    def is_certain(self) -> bool:
        """Whether it runs in every turn. One under a condition may be out of bounds in the others."""
        return any(
            parent and parent.name == "scf.for" for parent in map(Operation.parent_op, self.ops)
        )

    @property
    def loops(self) -> set[int]:
        return {loop for row in self.factors for loop, factor in enumerate(row) if factor}


@dataclass
class Nest:
    loops: list[Operation]
    body: list[Operation]
    """With the arithmetic that stands between the loops."""
    accesses: list[Access]

    @property
    def counters(self) -> list[SSAValue]:
        return [loop.regions[0].block.args[0] for loop in self.loops]

    @property
    def written(self) -> list[Access]:
        return [access for access in self.accesses if access.is_written]

    @property
    def reduced(self) -> set[int]:
        """The loops that write some element again and again."""
        return {n for n in range(len(self.loops)) for a in self.written if n not in a.loops}

    @property
    def loads_first(self) -> bool:
        names = [op.name for top in self.body for op in top.walk() if op.name in ACCESSES]
        return names == sorted(names)

    @property
    def may_regroup(self) -> bool:
        """Whether it only accumulates terms, by an op that lets them come in any order."""
        ops = [op for access in self.written for op in access.ops]
        if tuple(op.name for op in ops) != ACCESSES:
            return False
        old, new = ops[0].results[0], ops[1].operands[0]
        op = new.owner
        if not isinstance(op, Operation) or old not in op.operands or op.parent != ops[1].parent:
            return False
        fast, wraps = (
            {flag.value for flag in getattr(op.properties.get(name), "data", ())}
            for name in ("fastmath", "overflowFlags")
        )
        kind = op.name.removeprefix("arith.")
        is_free = "reassoc" in fast if kind in _REGROUPED_FLOATS else kind in _REGROUPED_INTEGERS
        return is_free and not wraps and old.has_one_use() and new.has_one_use()


def index_of(op: Operation) -> Sequence[SSAValue]:
    """The memref of a load or a store, and then its subscripts."""
    return op.operands[op.name == "memref.store" :]


def _is_plain(loop: Operation) -> bool:
    """It counts in ones, and carries nothing that is used."""
    counter, *carried = loop.regions[0].block.args
    return (
        counter.type == INDEX
        and reading.constant_integer(loop.operands[2]) == 1
        and not reading.has(loop, "unsignedCmp")
        and all(value.first_use is None for value in (*carried, *loop.results))
    )


def _is_pure(op: Operation) -> bool:
    if op.name == "memref.dim":
        type, axis = op.operand_types[0], reading.constant_integer(op.operands[1])
        return isinstance(type, MemRefType) and axis in range(type.get_num_dims())
    is_known = op.name == "scf.if" if op.regions else op.name in ACCESSES or is_pure(op)
    return is_known and not any(isinstance(type, AnyMemRefType) for type in op.result_types)


def _perfect(root: Operation) -> tuple[list[Operation], list[Operation]] | None:
    """The loops, and all else that is in them."""
    loops, body = [root], []
    while _is_plain(loops[-1]) and len(loops) <= _MOST_LOOPS:
        ops = list(loops[-1].regions[0].block.ops)[:-1]
        if not ops or ops[-1].name != "scf.for":
            body += ops
            return (loops, body) if all(_is_pure(op) for top in body for op in top.walk()) else None
        if any(op.name not in _HOISTED for op in ops[:-1]):
            break
        body += ops[:-1]
        loops.append(ops[-1])
    return None


class _Subscripts:
    """What is known of each value that the nest defines."""

    def __init__(self, counters: Sequence[SSAValue]) -> None:
        self._counters = counters
        self._forms: dict[SSAValue, Form] = {}
        self.sources: dict[SSAValue, set[SSAValue]] = {counter: {counter} for counter in counters}

    def form(self, value: SSAValue) -> Form:
        if (number := reading.constant_integer(value)) is not None:
            return ((None, number),) if number else ()
        return self._forms.get(value, ((value, 1),))

    def note(self, op: Operation) -> None:
        sources = {counter for value in op.operands for counter in self.sources.get(value, ())}
        self.sources |= dict.fromkeys(op.results, sources)
        if op.name not in _LINEAR or op.result_types[0] != INDEX:
            return
        left, right = (dict(self.form(value)) for value in op.operands)
        total = Counter(left)
        if op.name != "arith.muli":
            (total.update if op.name == "arith.addi" else total.subtract)(right)
        elif any(left) and any(right):
            return
        else:
            terms, factor = (left, right) if any(left) else (right, left)
            total = Counter({term: n * factor.get(None, 0) for term, n in terms.items()})
        if all(abs(n) <= _LARGEST_FACTOR for n in total.values()):
            self._forms[op.results[0]] = tuple(pair for pair in total.items() if pair[1])

    def access(self, memref: SSAValue, forms: tuple[Form, ...]) -> Access:
        varying = [[(v, n) for v, n in form if v and v in self.sources] for form in forms]
        factors = [
            [sum(n for v, n in terms if counter in self.sources[v]) for counter in self._counters]
            for terms in varying
        ]
        is_linear = all(value in self._counters for terms in varying for value, _ in terms)
        return Access(memref, forms, factors, is_linear)


def read_nest(root: Operation, hoist: Callable[[Operation], None]) -> Nest | None:
    """None unless each element that is written is read and written at one index only, which tells
    the counters that it has. `hoist` moves an op out of the loops."""
    if (found := _perfect(root)) is None:
        return None
    nest = Nest(found[0], [], [])
    subscripts, accesses = _Subscripts(nest.counters), dict[object, Access]()
    for top in found[1]:
        if top.name in _HOISTED and not any(v in subscripts.sources for v in top.operands):
            hoist(top)
            continue
        nest.body.append(top)
        for op in top.walk():
            subscripts.note(op)
            if op.name in ACCESSES:
                memref, *index = index_of(op)
                key = memref, tuple(map(subscripts.form, index))
                accesses.setdefault(key, subscripts.access(*key)).ops.append(op)
    nest.accesses += accesses.values()
    if any(bound in subscripts.sources for loop in nest.loops for bound in loop.operands[:2]):
        return None
    is_simple = all(
        access.is_linear
        and all(sum(map(bool, row)) <= 1 for row in access.factors)
        and sum(other.memref is access.memref for other in nest.accesses) == 1
        for access in nest.written
    )
    return nest if is_simple and 0 < len(nest.written) * len(accesses) <= _MOST_PAIRS else None
