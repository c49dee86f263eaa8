"""Recognising a perfect nest of `scf.for` that only computes, loads and stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, OpResult, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.symbolic import Linear, Value, as_linear, variable
from rt_types.lowering.analysis.formulas import OPERATORS
from rt_types.lowering.ir.builder import INDEX, Builder
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.traits import is_pure
from rt_types.types.shaped import AnyMemRefType

ACCESSES = ("memref.load", "memref.store")

_MAX_LOOPS = 12
_MAX_PAIRS = 32
"""Each pair of a written access and another access may need an alias check."""
_MAX_FACTOR = 2**16
_HOISTED = {*OPERATORS, "arith.constant", "arith.index_cast", "memref.dim"}
_ASSOCIATIVE_INTEGERS = ("addi", "andi", "maxsi", "maxui", "minsi", "minui", "muli", "ori", "xori")
_ASSOCIATIVE_FLOATS = ("addf", "maximumf", "maxnumf", "minimumf", "minnumf", "mulf")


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


@dataclass
class Nest:
    loops: list[Operation]
    body: list[Operation]
    """This includes the arithmetic between the loops."""
    accesses: list[Access]
    variables: list[SSAValue]
    """The values that subscripts depend on. The induction variables come first."""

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
        is_free = (
            "reassoc" in fast if kind in _ASSOCIATIVE_FLOATS else kind in _ASSOCIATIVE_INTEGERS
        )
        return is_free and not wraps and old.has_one_use() and new.has_one_use()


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


def _is_normalized(loop: Operation) -> bool:
    """Whether its step is 1, and it carries no value that is used."""
    induction, *carried = loop.regions[0].block.args
    return (
        induction.type == INDEX
        and constant_of(loop.operands[2]) == 1
        and not reading.has(loop, "unsignedCmp")
        and all(value.first_use is None for value in (*carried, *loop.results))
    )


def _is_allowed(op: Operation) -> bool:
    if op.name == "memref.dim":
        type, axis = op.operand_types[0], reading.constant_integer(op.operands[1])
        return isinstance(type, MemRefType) and axis in range(type.get_num_dims())
    is_known = op.name == "scf.if" if op.regions else op.name in ACCESSES or is_pure(op)
    return is_known and not any(isinstance(type, AnyMemRefType) for type in op.result_types)


def _perfect_nest(root: Operation) -> tuple[list[Operation], list[Operation]] | None:
    """The loops, and the other ops in them."""
    loops, body = [root], []
    while _is_normalized(loops[-1]) and len(loops) <= _MAX_LOOPS:
        ops = list(loops[-1].regions[0].block.ops)[:-1]
        if not ops or ops[-1].name != "scf.for":
            body += ops
            is_allowed = all(_is_allowed(op) for top in body for op in ops_in(top))
            return (loops, body) if is_allowed else None
        if any(op.name not in _HOISTED for op in ops[:-1]):
            break
        body += ops[:-1]
        loops.append(ops[-1])
    return None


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
    if (found := _perfect_nest(root)) is None:
        return None
    loops, body = found
    nest = Nest(loops, [], [], [loop.regions[0].block.args[0] for loop in loops])
    subscripts, accesses = _Subscripts(nest), dict[object, Access]()
    for top in body:
        if top.name in _HOISTED and not any(value in subscripts.loops for value in top.operands):
            top.detach()
            Builder(root).insert(top)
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
    return nest if is_simple and 0 < len(nest.written) * len(accesses) <= _MAX_PAIRS else None
