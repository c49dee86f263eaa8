"""Recognising a nest of `scf.for` that only computes, loads and stores.

It is perfect, or else its inner loops carry one value, with a prologue and an epilogue around them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, OpResult, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.symbolic import Linear, Value, as_linear, variable
from rt_types.lowering.analysis.contractions import ASSUMED_SIZE
from rt_types.lowering.analysis.formulas import OPERATORS
from rt_types.lowering.ir.builder import INDEX, Builder
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.traits import fastmath_flags, is_pure
from rt_types.types.shaped import AnyMemRefType

ACCESSES = ("memref.load", "memref.store")

_MAX_LOOPS = 12
MAX_PAIRS = 32
"""Each pair of a written access and another access may need an alias check."""
_MAX_FACTOR = 2**16
_HOISTED = {*OPERATORS, "arith.constant", "arith.index_cast", "memref.dim"}
_ASSOCIATIVE = "addi andi maxsi maxui minsi minui muli ori xori maximumf minimumf".split()
_NEARLY_ASSOCIATIVE = ("addf", "mulf")


@dataclass(eq=False)
class Access:
    """The loads and stores of one memref at one index."""

    memref: SSAValue
    subscripts: list[Linear]
    """In terms of the nest's `variables`."""
    factors: list[list[int]]
    """For each axis and loop, the subscript's step per iteration. An estimate unless `is_linear`."""
    is_linear: bool
    """Whether the subscripts have only induction variables and values from outside the nest."""
    ops: list[Operation] = field(default_factory=list)

    @property
    def type(self) -> MemRefType:
        return reading.type_of(self.memref, MemRefType)

    @property
    def is_written(self) -> bool:
        return any(op.name == "memref.store" for op in self.ops)

    @property
    def is_unconditional(self) -> bool:
        """A conditional access may be out of bounds in the iterations that skip it."""
        return any(
            parent and parent.name == "scf.for" for parent in map(Operation.parent_op, self.ops)
        )

    @property
    def loops(self) -> set[int]:
        return {loop for row in self.factors for loop, factor in enumerate(row) if factor}


class Accumulator(NamedTuple):
    """A value that each iteration updates, in memory or as one that the inner loops carry."""

    initial: SSAValue
    old: SSAValue
    new: SSAValue
    result: SSAValue
    """What it is after the last iteration."""
    store: Operation
    """It stores the result, or something that is computed from that."""


@dataclass
class Nest:
    loops: list[Operation]
    body: list[Operation]
    """This includes the arithmetic between the loops."""
    accesses: list[Access]
    variables: list[SSAValue]
    """The values that subscripts depend on. The induction variables come first."""
    carried: Accumulator | None = None

    @property
    def is_carried(self) -> bool:
        """If so the nest is not perfect, and only a contraction can be rewritten."""
        return self.carried is not None

    @property
    def accumulator(self) -> Accumulator | None:
        ops = [op for access in self.written for op in access.ops]
        if self.carried or tuple(op.name for op in ops) != ACCESSES:
            return self.carried
        old, new = ops[0].results[0], ops[1].operands[0]
        return Accumulator(old, old, new, new, ops[1]) if ops[0].parent is ops[1].parent else None

    @property
    def estimated_counts(self) -> list[int]:
        bounds = (map(constant_of, loop.operands[:2]) for loop in self.loops)
        return [ASSUMED_SIZE if a is None or z is None else max(z - a, 0) for a, z in bounds]

    def slice_of(
        self,
        values: Iterable[SSAValue],
        ops: Collection[Operation] = (),
        given: SSAValue | None = None,
        operands_of: Callable[[Operation], Sequence[SSAValue]] = lambda op: op.operands,
    ) -> list[Operation]:
        """These ops of the body, and those that they and the values depend on, except through `given`."""
        needed, found = set(values), []
        for top in reversed(self.body):
            if top in ops or any(r in needed and r is not given for r in top.results):
                found.append(top)
                needed.update(value for op in ops_in(top) for value in operands_of(op))
        return found[::-1]

    def accesses_in(self, ops: Iterable[Operation]) -> list[Access]:
        inside = {op for top in ops for op in ops_in(top)}
        return [access for access in self.accesses if inside.intersection(access.ops)]

    @property
    def induction_variables(self) -> list[SSAValue]:
        return self.variables[: len(self.loops)]

    @property
    def written(self) -> list[Access]:
        return [access for access in self.accesses if access.is_written]

    @property
    def reductions(self) -> set[int]:
        """The loops whose iterations write the same element."""
        return {n for n in range(len(self.loops)) for a in self.written if n not in a.loops}

    @property
    def loads_precede_stores(self) -> bool:
        names = [op.name for top in self.body for op in ops_in(top) if op.name in ACCESSES]
        return names == sorted(names)

    @property
    def may_reassociate(self) -> bool:
        """Whether it only accumulates terms, with an op that allows any order."""
        if (accumulator := self.accumulator) is None:
            return False
        old, new, op = accumulator.old, accumulator.new, accumulator.new.owner
        if not isinstance(op, Operation) or old not in op.operands or old.has_more_than_one_use():
            return False
        kind, wraps = op.name.removeprefix("arith."), op.properties.get("overflowFlags")
        is_allowed = kind in _NEARLY_ASSOCIATIVE and "reassoc" in fastmath_flags(op)
        is_free = is_allowed or (kind in _ASSOCIATIVE and not getattr(wraps, "data", ()))
        return is_free and new.has_one_use() and not self.carried


def index_of(op: Operation) -> Sequence[SSAValue]:
    """The memref of a load or a store, and then its subscripts."""
    return op.operands[op.name == "memref.store" :]


def constant_of(value: SSAValue) -> int | None:
    """The value of a constant, or of a `memref.dim` whose size was static before any casts."""
    if not isinstance(value, OpResult) or value.op.name != "memref.dim":
        return reading.constant_integer(value)
    memref, axis = value.op.operands[0], reading.constant_integer(value.op.operands[1])
    while isinstance(memref.type, MemRefType) and axis is not None:
        size = dict(enumerate(memref.type.get_shape())).get(axis, DYNAMIC_INDEX)
        if size != DYNAMIC_INDEX:
            return size
        if not isinstance(memref, OpResult) or memref.op.name != "memref.cast":
            break
        memref = memref.op.operands[0]
    return None


def carries_nothing(loop: Operation) -> bool:
    """Whether no value that a signed loop carries is used."""
    carried = (*loop.regions[0].block.args[1:], *loop.results)
    return not reading.has(loop, "unsignedCmp") and all(v.first_use is None for v in carried)


def _has_unit_step(loop: Operation) -> bool:
    is_signed = not reading.has(loop, "unsignedCmp")
    return is_signed and loop.operands[0].type == INDEX and constant_of(loop.operands[2]) == 1


def _is_allowed(op: Operation) -> bool:
    if op.name == "memref.dim":
        type, axis = op.operand_types[0], reading.constant_integer(op.operands[1])
        return isinstance(type, MemRefType) and axis in range(type.get_num_dims())
    is_known = op.name == "scf.if" if op.regions else op.name in ACCESSES or is_pure(op)
    return is_known and not any(isinstance(type, AnyMemRefType) for type in op.result_types)


def _perfect_nest(
    root: Operation, continues: Callable[[Operation], bool]
) -> tuple[list[Operation], list[Operation]]:
    """The loops from `root` on that continue a nest, and the other ops in them."""
    loops, body = list[Operation](), [root]
    while body and body[-1].name == "scf.for" and _has_unit_step(body[-1]) and continues(body[-1]):
        if any(op.name not in _HOISTED for op in body[:-1]) or len(loops) > _MAX_LOOPS:
            break
        loops.append(body.pop())
        body += list(loops[-1].regions[0].block.ops)[:-1]
    return loops, body


def _with_carried_sum(nest: Nest) -> bool:
    """Take in the inner loops that carry one value, if a single store follows them."""
    inner = [n for n, op in enumerate(nest.body) if op.name == "scf.for"]
    stores = [op for top in nest.body for op in ops_in(top) if op.name == "memref.store"]
    if len(inner) != 1 or len(stores) != 1 or stores[0] not in nest.body[inner[0] + 1 :]:
        return False
    first = nest.body[inner[0]]
    loops, body = _perfect_nest(first, lambda loop: len(loop.results) == 1)
    if not loops:
        return False
    blocks = [loop.regions[0].block for loop in loops]
    yielded = [block.ops.last.operands[0] for block in blocks if block.ops.last]
    passed = zip(blocks, yielded, loops[1:], strict=False)
    if not all(
        x.operands[3] is block.args[1] and block.args[1].has_one_use() and y is x.results[0]
        for block, y, x in passed
    ):
        return False
    old, result = blocks[-1].args[1], first.results[0]
    nest.carried = Accumulator(first.operands[3], old, yielded[-1], result, stores[0])
    nest.body[inner[0] : inner[0] + 1] = body
    nest.loops += loops
    return True


class _Subscripts:
    """The linear forms of the values that a nest defines, and the loops that they depend on."""

    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._formulas = {value: variable(str(n)) for n, value in enumerate(nest.variables)}
        self.loops = {value: {n} for n, value in enumerate(nest.variables)}

    def formula(self, value: SSAValue) -> Value:
        if (number := constant_of(value)) is not None:
            return number
        if value not in self._formulas:
            self._formulas[value] = variable(str(len(self._nest.variables)))
            self._nest.variables.append(value)
        return self._formulas[value]

    def visit(self, op: Operation) -> None:
        loops = {loop for value in op.operands for loop in self.loops.get(value, ())}
        self.loops |= dict.fromkeys(op.results, loops)
        if op.name in OPERATORS and op.result_types[0] == INDEX:
            formula = OPERATORS[op.name](*map(self.formula, op.operands))
            line = as_linear(formula)
            if line and all(abs(n) <= _MAX_FACTOR for n in (line.constant, *line.factors.values())):
                self._formulas[op.results[0]] = formula

    def access(self, memref: SSAValue, formulas: Sequence[Value]) -> Access:
        variables, depth = self._nest.variables, len(self._nest.loops)
        subscripts = list(filter(None, map(as_linear, formulas)))
        factors, is_linear = [[0] * depth for _ in subscripts], True
        for row, subscript in zip(factors, subscripts, strict=True):
            for number, factor in subscript.factors.items():
                is_linear &= number < depth or variables[number] not in self.loops
                for loop in self.loops.get(variables[number], ()):
                    row[loop] += factor
        return Access(memref, subscripts, factors, is_linear)


def read_nest(root: Operation) -> Nest | None:
    """The nest that starts at `root`, after hoisting its invariant index arithmetic.

    None unless each written memref is accessed at only one index, and each subscript of that has at
    most one induction variable. Only reduction loops then carry a dependence.
    """
    nest = Nest(*_perfect_nest(root, carries_nothing), [], [])
    parallel = len(nest.loops)
    is_perfect = all(op.name != "scf.for" for op in nest.body)
    if not parallel or not (is_perfect or _with_carried_sum(nest)):
        return None
    loops, body, nest.body = nest.loops, nest.body, []
    if len(loops) > _MAX_LOOPS or not all(_is_allowed(op) for top in body for op in ops_in(top)):
        return None
    nest.variables += (loop.regions[0].block.args[0] for loop in loops)
    subscripts, accesses = _Subscripts(nest), dict[object, Access]()
    for loop in loops[parallel:]:
        for value in loop.regions[0].block.args[1], loop.results[0]:
            subscripts.loops[value] = set(range(len(loops)))
    for top in body:
        if top.name in _HOISTED and not any(value in subscripts.loops for value in top.operands):
            Builder(root).take(top)
            continue
        nest.body.append(top)
        for op in ops_in(top):
            subscripts.visit(op)
            if op.name in ACCESSES:
                memref, *index = index_of(op)
                key = memref, tuple(map(subscripts.formula, index))
                accesses.setdefault(key, subscripts.access(*key)).ops.append(op)
    nest.accesses += accesses.values()
    if any(bound in subscripts.loops for loop in loops for bound in loop.operands[:2]):
        return None
    is_simple = all(
        access.is_linear
        and all(sum(map(bool, row)) <= 1 for row in access.factors)
        and sum(other.memref is access.memref for other in nest.accesses) == 1
        for access in nest.written
    )
    if nest.carried and nest.reductions != set(range(parallel, len(loops))):
        return None
    return nest if is_simple and 0 < len(nest.written) * len(accesses) <= MAX_PAIRS else None
