"""`rt-lower-index`: the ops of `index` and `ub` become `arith` ops and checks.

Poison may be any value, so it becomes zero: a branch on LLVM's poison could crash.
"""

from collections.abc import Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Data, Operation, SSAValue

from rt_types.dialects.index import BINARY
from rt_types.lowering.ir.builder import INDEX, Builder
from rt_types.lowering.ir.constants import placeholder
from rt_types.lowering.ir.rules import Rule, apply_rules, signless
from rt_types.lowering.ir.target_pass import TargetPass


def _binary(b: Builder, op: Operation) -> Sequence[SSAValue]:
    """The op of `arith` has the same name, with an "i" after it."""
    return [b.value(f"arith.{op.name.removeprefix('index.')}i", op.operands, INDEX)]


def _cast(name: str, b: Builder, op: Operation) -> Sequence[SSAValue]:
    (value,), (type,) = op.operands, op.result_types
    cast = b.value(name, [b.relabel(value, signless(value.type))], signless(type))
    return [b.relabel(cast, type)]


def _compare(b: Builder, op: Operation) -> Sequence[SSAValue]:
    predicate = op.properties["pred"]
    assert isinstance(predicate, Data)
    return [b.cmpi(predicate.data, *op.operands)]


def _constant(b: Builder, op: Operation) -> Sequence[SSAValue]:
    return [b.value("arith.constant", (), op.result_types[0], value=op.properties["value"])]


def _unreachable(b: Builder, op: Operation) -> Sequence[SSAValue]:
    b.check(False, "ub.unreachable was reached")
    return b.op("llvm.unreachable").results


RULES: dict[str, Rule] = {
    **{f"index.{name}": _binary for name in BINARY},
    "index.bool.constant": _constant,
    "index.casts": partial(_cast, "arith.index_cast"),
    "index.castu": partial(_cast, "arith.index_castui"),
    "index.cmp": _compare,
    "index.constant": _constant,
    "ub.unreachable": _unreachable,
}


class LowerIndex(TargetPass):
    name = "rt-lower-index"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        on_target: dict[str, Rule] = {
            "index.sizeof": lambda b, op: [target.index_bits],
            "ub.poison": lambda b, op: [placeholder(b, op, op.result_types[0], target)],
        }
        apply_rules(op, RULES | on_target)
