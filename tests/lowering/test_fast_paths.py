"""Each quick edit leaves the IR as xDSL's own method does."""

import random

import pytest
from xdsl.dialects.builtin import ModuleOp, UnknownLoc, f32, i32, i64
from xdsl.ir import Block, Region
from xdsl.rewriter import Rewriter

from rt_types.dialects.registry import op_class
from rt_types.lowering.ir import fast_paths
from rt_types.lowering.ir.builder import integer_attribute


class Slow:
    operands_of = staticmethod(lambda op: op.operands)
    ops_in = staticmethod(lambda op: list(op.walk()))
    replace_uses = staticmethod(lambda old, new: old.replace_all_uses_with(new))
    retype = staticmethod(Rewriter.replace_value_with_new_type)
    erase = staticmethod(Rewriter.erase_op)

    @staticmethod
    def create(kind, operands, types, properties, location):
        return kind.create(
            operands=operands, result_types=types, properties=properties, location=location
        )

    @staticmethod
    def insert(op, block, before):
        block.insert_op_before(op, before) if before else block.add_op(op)


def edited(edits, seed):
    """All that can be seen of a module after some random edits."""
    rng, module = random.Random(seed), ModuleOp([])
    blocks = [module.body.block, Block(arg_types=[i32, i32]), Block(arg_types=[i64])]
    blocks[0].add_op(op_class("scf.execute_region").create(regions=[Region(blocks[1:])]))

    def values():
        return [*blocks[1].args, *blocks[2].args, *(r for op in module.walk() for r in op.results)]

    for step in range(60):
        block, value, other = rng.choice(blocks), *rng.choices(values(), k=2)
        ops = list(block.ops)
        match rng.randrange(6):
            case 0:
                edits.replace_uses(value, other)
            case 1:
                edits.retype(value, rng.choice([f32, i64]))
            case 2:
                if unused := [op for op in ops if op.results and not op.results[0].uses]:
                    edits.erase(rng.choice(unused))
            case _:
                kind = op_class(rng.choice(["arith.addi", "arith.mulf", "arith.cmpi", "llvm.load"]))
                given = rng.choice([{}, {"alignment": integer_attribute(step)}])
                op = edits.create(kind, [value, other], [i32], given, UnknownLoc())
                op.results[0].name_hint = rng.choice([None, f"v{step}"])
                edits.insert(op, block, rng.choice([None, *ops]))
    ops, numbers = edits.ops_in(module), {value: n for n, value in enumerate(values())}
    return (
        [(op.name, [*op.properties.items()], op.attributes, op.location) for op in ops],
        [[numbers[value] for value in edits.operands_of(op)] for op in ops],
        [
            (v.type, v.name_hint, {(ops.index(u.operation), u.index) for u in v.uses})
            for v in numbers
        ],
        [[(ops.index(op), op.parent is block) for op in reversed(block.ops)] for block in blocks],
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_edits(seed):
    assert edited(fast_paths, seed) == edited(Slow, seed)


def test_an_op_in_use_cannot_be_erased():
    used = op_class("llvm.mlir.undef").create(result_types=[i32])
    Block([used, op_class("func.return").create(operands=used.results)])
    with pytest.raises(ValueError, match="still has uses"):
        fast_paths.erase(used)
