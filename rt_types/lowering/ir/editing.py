"""Changes to the structure of a module that several passes make."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.dialects.common.flow import reverse_postorder
from rt_types.dialects.func import is_declaration
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.fast_paths import erase as erase
from rt_types.lowering.ir.fast_paths import ops_in as ops_in
from rt_types.lowering.ir.fast_paths import replace_uses


def functions(module: ModuleOp) -> list[Operation]:
    return [op for op in module.ops if op.name == "func.func"]


def definitions(module: ModuleOp) -> list[Operation]:
    return [function for function in functions(module) if not is_declaration(function)]


def entry_block(function: Operation) -> Block:
    return function.regions[0].blocks[0]


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        replace_uses(result, value)
    erase(op)


def rebuilt(
    b: Builder, op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]
) -> Operation:
    """An op like `op`, with other operands and results. It takes the regions of `op`."""
    regions = [op.detach_region(0) for _ in op.regions]
    new = type(op).create(
        operands=operands,
        result_types=types,
        properties=op.properties,
        attributes=op.attributes,
        regions=regions,
        location=op.location,
    )
    b.insert(new)
    return new


def fill_if_empty(b: Builder, region: Region) -> None:
    """Give the absent `else` of an `scf.if` a block."""
    if not region.blocks:
        region.add_block(Block())
        with b.at(region.block):
            b.op("scf.yield")


def split_after(op: Operation, argument_types: Sequence[Attribute] = ()) -> Block:
    """Move what follows `op` into a new block. Splitting from last to first takes linear time."""
    block, tail = op.parent, Block(arg_types=argument_types)
    assert block is not None
    assert block.parent is not None
    while op.next_op is not None:
        tail.add_op(block.detach_op(op.next_op))
    block.parent.insert_block_after(tail, block)
    return tail


def erase_unreachable_blocks(function: Operation) -> None:
    """Their uses need not follow their definitions, which the passes rely on."""
    for region in [region for op in ops_in(function) for region in op.regions]:
        if region.first_block is region.last_block:
            continue
        reachable = set(reverse_postorder(region))
        for block in [block for block in region.blocks if block not in reachable]:
            region.detach_block(block)
            block.drop_all_references()


def defined_by(op: Operation) -> list[SSAValue]:
    """Its results, and the arguments of its blocks."""
    arguments = (arg for region in op.regions for block in region.blocks for arg in block.args)
    return [*op.results, *arguments]


def values_in(function: Operation) -> Iterator[tuple[Operation, SSAValue]]:
    """Every value that `function` defines, with the op that does so or that holds its block."""
    for op in ops_in(function):
        for result in op.results:
            yield op, result
        for region in op.regions:
            for block in region.blocks:
                for argument in block.args:
                    yield op, argument
