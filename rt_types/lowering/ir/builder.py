"""An op builder with an insertion cursor, and index arithmetic that folds constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from xdsl.dialects.arith import CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    StringAttr,
    SymbolRefAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.registry import op_class
from rt_types.errors import CompileError, cannot_compile
from rt_types.lowering.ir import fast_paths
from rt_types.types.parser import respelled

INDEX = IndexType()

Condition: TypeAlias = bool | SSAValue

_FOLDED_PREDICATES: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
    "ult": lambda a, b: a % 2**64 < b % 2**64,
    "ule": lambda a, b: a % 2**64 <= b % 2**64,
}


def refuse(op: Operation, reason: str, remedy: str) -> CompileError:
    return cannot_compile(place(op), op.name, respelled(reason), respelled(remedy))


@lru_cache(maxsize=1024)
def integer_attribute(number: int, type: IntegerType | IndexType = i64) -> IntegerAttr:
    """`number`, wrapped around to the width of `type`."""
    return IntegerAttr((number + 2**63) % 2**64 - 2**63, type, truncate_bits=True)


@lru_cache(maxsize=1024)
def array_attribute(numbers: tuple[int, ...], type: IntegerType = i64) -> DenseArrayBase:
    return DenseArrayBase.from_list(type, numbers)


def segment_sizes(*groups: Sequence[object]) -> DenseArrayBase:
    return array_attribute(tuple(map(len, groups)), i32)


@dataclass(frozen=True, slots=True)
class Index:
    """A dynamic `index`. Its operators emit ops at the builder's cursor."""

    value: SSAValue
    builder: Builder

    def __add__(self, other: Extent) -> Extent:
        return self if other == 0 else self.builder.arithmetic("arith.addi", self, other)

    def __sub__(self, other: Extent) -> Extent:
        return self if other == 0 else self.builder.arithmetic("arith.subi", self, other)

    def __rsub__(self, other: int) -> Extent:
        return self.builder.arithmetic("arith.subi", other, self)

    def __mul__(self, other: Extent) -> Extent:
        if other in (0, 1):
            return self if other else 0
        return self.builder.arithmetic("arith.muli", self, other)

    def __floordiv__(self, other: Extent) -> Extent:
        """This and `%` are unsigned, since the index algebra has no negative numbers."""
        return self if other == 1 else self.builder.arithmetic("arith.divui", self, other)

    def __rfloordiv__(self, other: int) -> Extent:
        return other and self.builder.arithmetic("arith.divui", other, self)

    def __mod__(self, other: Extent) -> Extent:
        return 0 if other == 1 else self.builder.arithmetic("arith.remui", self, other)

    def __rmod__(self, other: int) -> Extent:
        return other and self.builder.arithmetic("arith.remui", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Extent: TypeAlias = int | Index


class Builder:
    """Inserts ops, by name, before `anchor` or else at the end of `block`."""

    def __init__(self, op: Operation) -> None:
        self.move_before(op)

    def move_before(self, op: Operation) -> None:
        """Insert before `op`, and give new ops its location."""
        assert op.parent is not None
        self.block: Block = op.parent
        self.anchor: Operation | None = op
        self.location: LocationAttr = op.location

    def move_after(self, op: Operation) -> None:
        self.move_before(op)
        self.anchor = op.next_op

    def move_to(self, block: Block, anchor: Operation | None = None) -> None:
        self.block, self.anchor = block, anchor

    @contextmanager
    def at(self, block: Block, anchor: Operation | None = None) -> Iterator[None]:
        before = self.block, self.anchor
        self.move_to(block, anchor)
        yield
        self.move_to(*before)

    def after(self, value: SSAValue) -> AbstractContextManager[None]:
        """Emit right where `value` is defined."""
        owner = value.owner
        if isinstance(owner, Block):
            return self.at(owner, owner.first_op)
        assert owner.parent is not None
        return self.at(owner.parent, owner.next_op)

    def op(
        self,
        name: str,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        /,
        *,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
        **properties: Attribute,
    ) -> Operation:
        op = fast_paths.create(op_class(name), operands, result_types, properties, self.location)
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        self.insert(op)
        return op

    def insert(self, op: Operation) -> None:
        fast_paths.insert(op, self.block, self.anchor)

    def take(self, op: Operation) -> None:
        """Move `op` to the cursor."""
        op.detach()
        self.insert(op)

    def value(
        self, name: str, operands: Sequence[SSAValue], type: Attribute, /, **properties: Attribute
    ) -> SSAValue:
        op = fast_paths.create(op_class(name), operands, (type,), properties, self.location)
        self.insert(op)
        (result,) = op.results
        return result

    def call(
        self, callee: str, operands: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> Sequence[OpResult]:
        return self.op("func.call", operands, types, callee=SymbolRefAttr(callee)).results

    def constant(self, number: int, type: Attribute = INDEX) -> SSAValue:
        return self.value("arith.constant", (), type, value=integer_attribute(number, type))

    def extent(self, value: SSAValue | int) -> Extent:
        """An `index` value as an operand of arithmetic: an int, where it is a constant."""
        known = value if isinstance(value, int) else reading.constant_integer(value)
        return Index(value, self) if known is None and not isinstance(value, int) else known or 0

    def extents(self, values: Sequence[SSAValue | int]) -> list[Extent]:
        return [self.extent(value) for value in values]

    def index(self, extent: Extent | SSAValue) -> SSAValue:
        """The inverse of `extent`."""
        if isinstance(extent, int):
            return self.constant(extent)
        return extent.value if isinstance(extent, Index) else extent

    def integer(self, extent: Extent | SSAValue, type: Attribute = i64) -> SSAValue:
        """An index or an integer, sign-extended or truncated to `type`."""
        if isinstance(extent, int):
            return self.constant(extent, type)
        value = self.index(extent)
        if value.type == type:
            return value
        if not isinstance(value.type, IntegerType) or not isinstance(type, IntegerType):
            return self.value("arith.index_cast", [value], type)
        is_wider = type.bitwidth > value.type.bitwidth
        return self.value("arith.extsi" if is_wider else "arith.trunci", [value], type)

    def arithmetic(self, name: str, left: Extent, right: Extent) -> Index:
        return Index(self.value(name, [self.index(left), self.index(right)], INDEX), self)

    def cmpi(self, predicate: str, left: SSAValue, right: SSAValue) -> SSAValue:
        code = integer_attribute(CMPI_COMPARISON_OPERATIONS.index(predicate))
        type = VectorType(i1, left.type.shape) if isinstance(left.type, VectorType) else i1
        return self.value("arith.cmpi", [left, right], type, predicate=code)

    def compare(self, left: Extent, predicate: str, right: Extent) -> Condition:
        if isinstance(left, int) and isinstance(right, int):
            return bool(_FOLDED_PREDICATES[predicate](left, right))
        if left == right:
            return bool(_FOLDED_PREDICATES[predicate](0, 0))
        return self.cmpi(predicate, self.index(left), self.index(right))

    def all(self, *conditions: Condition) -> Condition:
        return self._combine("arith.andi", conditions, decisive=False)

    def any(self, *conditions: Condition) -> Condition:
        return self._combine("arith.ori", conditions, decisive=True)

    def _combine(self, name: str, conditions: Sequence[Condition], decisive: bool) -> Condition:
        if decisive in conditions:
            return decisive
        values = [condition for condition in conditions if not isinstance(condition, bool)]
        result: Condition = values[0] if values else not decisive
        for value in values[1:]:
            result = self.value(name, [self.truth(result), value], i1)
        return result

    def truth(self, condition: Condition) -> SSAValue:
        return self.constant(condition, i1) if isinstance(condition, bool) else condition

    def select(self, condition: Condition, then: Extent, otherwise: Extent) -> Extent:
        if isinstance(condition, bool) or then == otherwise:
            return then if condition else otherwise
        return Index(self.choose(condition, self.index(then), self.index(otherwise)), self)

    def choose(self, condition: Condition, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        if isinstance(condition, bool):
            return then if condition else otherwise
        return self.value("arith.select", [condition, then, otherwise], then.type)

    def check(self, condition: Condition, *message: str | Extent | SSAValue) -> None:
        """Fail the call unless `condition` holds. The message is a sequence of texts and numbers."""
        if condition is True:
            return
        text, values = "", []
        for part in message:
            if isinstance(part, str | int):
                text += str(part).replace("{", "{{").replace("}", "}}")
            else:
                text += "{}"
                values.append(self.index(part))
        self.op("rt.check", [self.truth(condition), *values], message=StringAttr(text))

    def branch(self, to: Block, operands: Sequence[SSAValue] = ()) -> None:
        self.op("cf.br", operands, successors=[to])

    def cond_branch(
        self,
        condition: SSAValue,
        then: tuple[Block, Sequence[SSAValue]],
        otherwise: tuple[Block, Sequence[SSAValue]],
    ) -> None:
        self.op(
            "cf.cond_br",
            [condition, *then[1], *otherwise[1]],
            successors=[then[0], otherwise[0]],
            operandSegmentSizes=segment_sizes([condition], then[1], otherwise[1]),
        )

    def switch(self, flag: SSAValue, default: Block, cases: Mapping[int, Block]) -> None:
        """`flag` is an `i64`."""
        if not cases:
            self.branch(default)
            return
        self.op(
            "cf.switch",
            [flag],
            successors=[default, *cases.values()],
            case_values=DenseIntOrFPElementsAttr.from_list(
                VectorType(i64, [len(cases)]), list(cases)
            ),
            case_operand_segments=segment_sizes(*[()] * len(cases)),
            operandSegmentSizes=segment_sizes([flag], (), ()),
        )

    @contextmanager
    def loop(self, count: Extent) -> Iterator[Index]:
        """The ops emitted inside run for each index from 0 up to `count`."""
        body = Block(arg_types=[INDEX])
        self.op("scf.for", [self.index(n) for n in (0, count, 1)], regions=[Region(body)])
        with self.at(body):
            yield Index(body.args[0], self)
            self.op("scf.yield")

    @contextmanager
    def fold(
        self, count: Extent, initial: Extent
    ) -> Iterator[tuple[Index, Index, Callable[[Extent], Index]]]:
        """A loop that carries an index.

        Gives the induction variable, the carried value, and a function that yields the next such
        value and returns the loop's result.
        """
        body = Block(arg_types=[INDEX, INDEX])
        operands = [self.index(n) for n in (0, count, 1, initial)]
        loop = self.op("scf.for", operands, [INDEX], regions=[Region(body)])

        def carry(following: Extent) -> Index:
            self.op("scf.yield", [self.index(following)])
            return Index(loop.results[0], self)

        with self.at(body):
            yield Index(body.args[0], self), Index(body.args[1], self), carry

    def carrying_loop(
        self, count: Extent, initial: Sequence[SSAValue], step: Callable[..., Sequence[SSAValue]]
    ) -> Operation:
        """`step` takes the induction variable and the carried values, and gives the next ones."""
        types = [value.type for value in initial]
        body, bounds = Block(arg_types=[INDEX, *types]), map(self.index, (0, count, 1))
        loop = self.op("scf.for", [*bounds, *initial], types, regions=[Region(body)])
        with self.at(body):
            self.op("scf.yield", step(Index(body.args[0], self), *body.args[1:]))
        return loop

    def relabel(self, value: SSAValue, type: Attribute) -> SSAValue:
        """The same bits under another type. `rt-lower-signatures` makes the two types one."""
        if value.type == type:
            return value
        return self.value("builtin.unrealized_conversion_cast", [value], type)
