"""Applies a table of rewrite rules, each of which replaces one op."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.editing import ops_in, replace

Rule: TypeAlias = Callable[[Builder, Operation], Sequence[SSAValue | Extent]]
"""Emits the code of an op, and gives the replacement of each of its results."""


def apply_rules(module: ModuleOp, rules: Mapping[str, Rule]) -> None:
    """An op comes before those inside it, so a rule may move the ops of a region elsewhere."""
    for op in [op for op in ops_in(module) if op.name in rules]:
        b = Builder(op)
        replace(op, [b.index(result) for result in rules[op.name](b, op)])


def signless(type: Attribute) -> Attribute:
    """The type under which `arith` takes a value of `type`."""
    return IntegerType(type.bitwidth) if isinstance(type, IntegerType) else type
