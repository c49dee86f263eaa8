"""Creating functions, and outlining ops into them."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.dialects.registry import op_class
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.symbols import unique_name


def capture(
    body: Block, is_cheap: Callable[[OpResult], bool] = lambda value: False
) -> list[SSAValue]:
    """Give `body` an argument for each value that it captures, and list those values.

    Constants and values that are `is_cheap` are rematerialized inside, so analyses still see them.
    """
    ops, first = list(body.walk()), body.first_op
    owners = {
        body,
        *ops,
        *(block for op in ops for region in op.regions for block in region.blocks),
    }
    operands: list[SSAValue] = []
    inside: dict[SSAValue, SSAValue] = {}

    def bring_in(value: SSAValue) -> SSAValue:
        if value in inside or value.owner in owners:
            return inside.get(value, value)
        if isinstance(value, OpResult) and (value.op.name == "arith.constant" or is_cheap(value)):
            assert first is not None
            for operand in value.op.operands:
                bring_in(operand)
            body.insert_op_before(value.op.clone(inside), first)
        else:
            operands.append(value)
            inside[value] = body.insert_arg(value.type, len(body.args))
            inside[value].name_hint = value.name_hint
        return inside[value]

    for op in ops:
        op.operands = list(map(bring_in, op.operands))
    return operands


def new_function(name: str, type: FunctionType, body: Region, is_public: bool = False) -> Operation:
    """A detached function. With an empty `body` it is a declaration."""
    properties = {"sym_name": StringAttr(name), "function_type": type}
    visibility = {} if is_public else {"sym_visibility": StringAttr("private")}
    return op_class("func.func").create(properties=properties | visibility, regions=[body])


def start_function(
    b: Builder, name: str, type: FunctionType, is_public: bool = False
) -> Sequence[BlockArgument]:
    """Define a function at the cursor, and move that into its empty body. Gives the arguments."""
    body = Block(arg_types=type.inputs)
    function = new_function(name, type, Region(body), is_public)
    function.location = b.location
    b.insert(function)
    b.move_to(body)
    return body.args


def add_function(
    module: ModuleOp, near: Operation, name: str, body: Region, results: Sequence[Attribute]
) -> Operation:
    """Add a private function, with the location of `near`."""
    function = new_function(name, FunctionType.from_lists(body.blocks[0].arg_types, results), body)
    function.location = near.location
    module.body.block.add_op(function)
    return function


def split_off_body(function: Operation, taken: set[str]) -> Operation:
    """Move the body into a new private function, and leave `function` with one empty block.

    The new name joins those that are `taken`.
    """
    name = unique_name(reading.text(function, "sym_name"), ".body", taken)
    signature = signature_of(function)
    body, entry = function.detach_region(0), Block(arg_types=signature.inputs)
    for argument, original in zip(entry.args, body.blocks[0].args, strict=True):
        argument.name_hint = original.name_hint
    function.add_region(Region(entry))
    moved = new_function(name, signature, body)
    moved.location = function.location
    Builder(function).insert(moved)
    return moved
