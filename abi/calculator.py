"""The ABI queries. Each takes a type or its text."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute

from rt_types.abi.conventions import fields_of, find_convention
from rt_types.abi.records import ArgumentAbi, FunctionAbi, ResultAbi
from rt_types.abi.storage import Storage
from rt_types.abi.targets import find_target
from rt_types.arguments import diagnosed
from rt_types.errors import AbiError, ParseError
from rt_types.types.parser import as_type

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
    return find_convention(convention, find_target(target, index_bits)).argument(as_type(type))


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
    storage = find_convention(convention, find_target(target, index_bits)).result(type)
    return _result(type, storage, 0)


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
    machine = find_target(target, index_bits)
    rules = find_convention(convention, machine)
    inputs, outputs = signature.inputs.data, signature.outputs.data
    arguments = _each("argument", rules.argument, inputs)
    results = _each("result", rules.result, outputs)
    frame = rules.frame(results)
    return FunctionAbi(
        convention=convention,
        target=machine.triple,
        index_bits=index_bits,
        leading_slots=rules.leading_slots(inputs, results),
        arguments=arguments,
        results=tuple(map(_result, outputs, results, frame.offsets_bytes.values())),
        result_size_bytes=frame.size_bytes,
        result_align_bytes=frame.align_bytes,
    )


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


def _result(type: Attribute, storage: Storage, offset_bytes: int) -> ResultAbi:
    return ResultAbi(
        type, offset_bytes, storage.size_bytes, storage.align_bytes, fields_of(storage)
    )
