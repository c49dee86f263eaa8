"""Loops, branches, calls, tuples and tokens. Ops run in their written order, so a token is empty."""

from functools import partial

from jaxlib.mlir import ir
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Region

from rt_types.lowering.frontend.stablehlo.builder import Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, inner_type
from rt_types.lowering.ir.builder import INDEX, array_attribute


def _while(b: Importer, op: Op) -> Values:
    """JAX also carries what the loop only reads. Those values stay outside."""
    condition, body = op.blocks
    returned = body.operations[len(body.operations) - 1].operands
    moving = [n for n, value in enumerate(returned) if value != body.arguments[n]]
    types = [inner_type(op.result_types[n]) for n in moving]

    def merged(values: Values) -> Values:
        given = dict(zip(moving, values, strict=True))
        return [given.get(n, operand) for n, operand in enumerate(op.operands)]

    def carried(values: Values) -> Values:
        return [b.adapted(values[n], type) for n, type in zip(moving, types, strict=True)]

    before, after = Block(arg_types=types), Block(arg_types=types)
    loop = b.op("scf.while", carried(op.operands), types, regions=[Region(before), Region(after)])
    with b.at(before):
        b.op("scf.condition", [*b.region(condition, merged(before.args)), *before.args])
    with b.at(after):
        b.op("scf.yield", carried(b.region(body, merged(after.args))))
    return merged(loop.results)


def _branch(b: Importer, op: Op, block: ir.Block) -> Values:
    return list(map(b.adapted, b.region(block, ()), map(inner_type, op.result_types)))


def _if(b: Importer, op: Op) -> Values:
    return b.branches(op.operands[0], *(partial(_branch, b, op, block) for block in op.blocks))


def _case(b: Importer, op: Op) -> Values:
    """An index that is out of range takes the last branch."""
    *cases, last = op.blocks
    regions = [Region(Block()) for _ in op.blocks]
    for region, block in zip(regions, [last, *cases], strict=True):
        with b.at(region.block):
            b.op("scf.yield", _branch(b, op, block))
    index, types = b.integer(op.operands[0], INDEX), list(map(inner_type, op.result_types))
    numbers = array_attribute(tuple(range(len(cases))))
    return b.op("scf.index_switch", [index], types, regions=regions, cases=numbers).results


def identity(b: Importer, op: Op) -> Values:
    return op.operands


def call(b: Importer, op: Op) -> Values:
    return b.invoke(op.value("callee"), op.operands)


RULES: dict[str, Rule] = {
    "after_all": lambda b, op: [b.blank(i1, [0])],
    "case": _case,
    "get_tuple_element": lambda b, op: [b.members(op.operands[0])[op.value("index")]],
    "if": _if,
    "optimization_barrier": identity,
    "tuple": lambda b, op: [b.joined(op.operands)],
    "while": _while,
}
