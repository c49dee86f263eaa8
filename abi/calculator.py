"""The ABI queries. Each takes a type or its text."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute

from rt_types.abi.conventions import Convention, find_convention
from rt_types.abi.records import ArgumentAbi, Field, FunctionAbi, ResultAbi, Slot
from rt_types.abi.storage import Array, Storage, Struct, leaves, pointer
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import no_abi, storage_of
from rt_types.arguments import diagnosed
from rt_types.errors import AbiError, ParseError
from rt_types.types import KernelContextType
from rt_types.types.parser import as_type
from rt_types.types.shaped import AnyMemRefType

_T = TypeVar("_T")


@diagnosed
def argument_abi(
    type: Attribute | str,
    *,
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
) -> ArgumentAbi:
    """The slots that an argument of `type` takes. Raises `AbiError` if it cannot be passed."""
    return _argument(find_convention(convention), as_type(type), find_target(target, index_bits))


@diagnosed
def result_abi(
    type: Attribute | str,
    *,
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
) -> ResultAbi:
    """The bytes that a result of `type` takes. Raises `AbiError` if it cannot be returned."""
    type = as_type(type)
    rules, machine = find_convention(convention), find_target(target, index_bits)
    return _result(type, storage_under(rules, type, machine, is_result=True), 0)


@diagnosed
def function_abi(
    signature: Attribute | str,
    *,
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
) -> FunctionAbi:
    """The slots and the result frame of a signature such as `(memref<?xf32>) -> (i32, f64)`."""
    signature = as_signature(signature)
    return abi_under(find_convention(convention), signature, find_target(target, index_bits))


def abi_under(convention: Convention, signature: FunctionType, target: Target) -> FunctionAbi:
    inputs, outputs = signature.inputs.data, signature.outputs.data
    arguments = _each("argument", lambda type: _argument(convention, type, target), inputs)
    result_storage = partial(storage_under, convention, target=target, is_result=True)
    results = _each("result", result_storage, outputs)
    frame = convention.frame(results)
    leading = convention.leading_slots(inputs[:1] == (KernelContextType(),), results)
    return FunctionAbi(
        convention=convention.name,
        target=target.triple,
        index_bits=target.index_bits,
        leading_slots=tuple(_slot(name, pointer(target)) for name in leading),
        arguments=arguments,
        results=tuple(map(_result, outputs, results, frame.offsets_bytes.values())),
        result_size_bytes=frame.size_bytes,
        result_align_bytes=frame.align_bytes,
    )


def storage_under(
    convention: Convention, type: Attribute, target: Target, is_result: bool = False
) -> Storage:
    """How `convention` holds a value of `type`. Raises `AbiError` if it refuses the type."""
    if is_result and isinstance(type, KernelContextType):
        reason = "it cannot be a result, since it ends with the call"
        raise no_abi(type, reason, "take it as an argument instead")
    storage = storage_of(type, target)
    if refusal := convention.refusal(type, storage, is_result):
        raise no_abi(type, *refusal)
    is_bare = isinstance(type, AnyMemRefType) and not convention.has_descriptors
    return pointer(target) if is_bare else storage


def as_signature(signature: Attribute | str) -> FunctionType:
    if isinstance(signature, str) and re.match(r"\s*(func\.func\b|\(\s*%)", signature):
        raise ParseError(
            "expected only the types of a signature, such as '(memref<?xf32>, i8) -> f64'\n"
            "note: leave out the names, or give a file of whole functions to `rt-types abi`"
        )
    type = as_type(signature)
    if not isinstance(type, FunctionType):
        raise AbiError(
            f"expected a signature such as '({type}) -> ()', got the type {type}\n"
            "note: argument_abi and result_abi answer for a single type"
        )
    return type


def _each(
    role: str, query: Callable[[Attribute], _T], types: Sequence[Attribute]
) -> tuple[_T, ...]:
    answers = []
    for position, type in enumerate(types):
        try:
            answers.append(query(type))
        except AbiError as error:
            raise AbiError(f"{role} {position}: {error}") from None
    return tuple(answers)


def _argument(convention: Convention, type: Attribute, target: Target) -> ArgumentAbi:
    storage = storage_under(convention, type, target)
    if not isinstance(type, AnyMemRefType):
        name = "context" if isinstance(type, KernelContextType) else "value"
        return ArgumentAbi(type, (_slot(name, storage),))
    if convention.passes_descriptors_by_pointer:
        slot = _slot("descriptor", pointer(target))
        return ArgumentAbi(type, (slot,), _fields(storage), storage.size_bytes)
    slots = (_slot(leaf.name or "aligned", leaf.scalar) for leaf in leaves(storage))
    return ArgumentAbi(type, tuple(slots))


def _result(type: Attribute, storage: Storage, offset_bytes: int) -> ResultAbi:
    return ResultAbi(type, offset_bytes, storage.size_bytes, storage.align_bytes, _fields(storage))


def _fields(storage: Storage) -> tuple[Field, ...]:
    return tuple(
        Field(leaf.name or "value", leaf.scalar.type, leaf.offset_bytes, leaf.scalar.size_bytes)
        for leaf in leaves(storage)
    )


def _slot(name: str, storage: Storage) -> Slot:
    return Slot(name, _text(storage), storage.size_bytes)


def _text(storage: Storage) -> str:
    if isinstance(storage, Array):
        return f"array<{storage.count} x {_text(storage.element)}>"
    if isinstance(storage, Struct):
        return f"struct<({', '.join(_text(member) for _, member in storage.members)})>"
    return storage.type
