"""The attributes of an `rt.call`. Ours begin with `rt.`, and are hidden from handlers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.storage import Struct
from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.lowering.ir.editing import ops_in
from rt_types.types import KernelContextType

ARGUMENT_MARKS = "rt.arg_attrs"
RESULT_MARKS = "rt.res_attrs"
"""A dictionary for each argument and for each result, as a declaration has them."""

READ_ONLY = "rt.readonly"
"""Marks an argument that its callee may not write."""
ANY_STRIDES = "rt.any_strides"
"""Marks a tensor argument of a declaration that takes its dimensions in any order."""
EXCLUSIVE = "rt.exclusive"
"""Marks a result that the kernel must own alone, so that a callback's array is copied."""
CALLBACK = "rt.callback"
"""The number of the Python callback that serves this call. Without it, the callee is a symbol."""

_CHECKS = ("cf.assert", "rt.check")


def calls_in(module: ModuleOp) -> list[Operation]:
    return [op for op in ops_in(module) if op.name == "rt.call"]


def call_signature(call: Operation) -> FunctionType:
    """That of the handler: without the op's own context, and without its status."""
    return FunctionType.from_lists(call.operand_types[1:], call.result_types[1:])


def marks(call: Operation, which: str, position: int) -> Mapping[str, Attribute]:
    entries = call.attributes.get(which)
    found = entries.data[position : position + 1] if isinstance(entries, ArrayAttr) else ()
    return found[0].data if found and isinstance(found[0], DictionaryAttr) else {}


def writable_operands(call: Operation) -> list[SSAValue]:
    arguments = enumerate(call.operands[1:])
    return [value for i, value in arguments if READ_ONLY not in marks(call, ARGUMENT_MARKS, i)]


def _tests(call: Operation) -> Iterator[Operation]:
    """The ops that test the call's status."""
    for conversion in call.results[0].uses:
        for truth in conversion.operation.results:
            yield from (use.operation for use in truth.uses)


def is_checked(call: Operation) -> bool:
    """Whether a failure ends the function before anything can read the results."""
    following = call.next_op and call.next_op.next_op
    return any(
        test is following and test.name in _CHECKS and test.operands[0].owner is call.next_op
        for test in _tests(call)
    )


def is_reported(call: Operation) -> bool:
    """Whether the kernel turns a failure into an error, which should then include its cause."""
    for test in _tests(call):
        arms = [*test.successors, *(block for region in test.regions for block in region.blocks)]
        if test.name in _CHECKS or any(op.name == "rt.set_error" for a in arms for op in a.ops):
            return True
    return False


class Record(NamedTuple):
    """The memory in which a callback finds its arguments, less any context, and stores its results."""

    storage: Struct
    arguments: dict[int, int]
    """The offset in bytes of each argument, by its position."""
    results: Sequence[int]

    @staticmethod
    def of(signature: FunctionType, target: Target) -> "Record":
        given = {
            i: type
            for i, type in enumerate(signature.inputs)
            if not isinstance(type, KernelContextType)
        }
        types = enumerate([*given.values(), *signature.outputs])
        storage = Struct(tuple((f"value{i}", storage_of(type, target)) for i, type in types))
        offsets = list(storage.offsets_bytes.values())
        return Record(storage, dict(zip(given, offsets, strict=False)), offsets[len(given) :])
