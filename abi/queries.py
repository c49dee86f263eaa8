"""The ABI queries. Each takes a type or its text, and remembers its answer."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from xdsl.dialects.builtin import FunctionType, TupleType
from xdsl.ir import Attribute

from rt_types.abi import calculator
from rt_types.abi.conventions import Convention, find_convention
from rt_types.abi.records import ArgumentAbi, FunctionAbi, ResultAbi
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import as_memref
from rt_types.arguments import diagnosed
from rt_types.errors import AbiError, ParseError
from rt_types.types.conversions import Conversion, Converter
from rt_types.types.parser import as_type
from rt_types.types.printer import mlir_text
from rt_types.types.tensors import AnyTensorType

_T = TypeVar("_T")
_MAX_REMEMBERED_CHARACTERS = 1 << 20


class _Answers(dict[Hashable, tuple[object, Any]]):
    """The answers to earlier queries, each with the type that was asked about.

    Hashing an xDSL type takes longer than the rest of a repeated query, so its identity is tried
    first. The table is emptied when its text would pass a limit.
    """

    _characters = 0

    def find(
        self,
        query: Callable[[Any, Converter, Convention, Target], _T],
        type: Attribute | str,
        conversions: Iterable[Conversion],
        options: tuple[str, str | None, int],
    ) -> _T:
        convention, target, index_bits = options
        is_plain = isinstance(convention, str) and isinstance(index_bits, int)
        is_kept = is_plain and conversions == () and (target is None or isinstance(target, str))
        key = query, type if isinstance(type, str) else id(type), options
        known = self.get(key) if is_kept else None
        if known is None and is_kept and isinstance(type, Attribute):
            known = self.get((query, type, options))
        if known is None:
            rules, machine = find_convention(convention), find_target(target, index_bits)
            parsed = as_signature(type) if query is _of_function else as_type(type)
            known = type, query(parsed, Converter(conversions), rules, machine)
            if is_kept:
                self._keep({key: known, (query, type, options): known}, len(repr(known)))
        answer: _T = known[1]
        return answer

    def _keep(self, entries: dict[Hashable, tuple[object, Any]], characters: int) -> None:
        if self._characters + characters > _MAX_REMEMBERED_CHARACTERS:
            self.clear()
            self._characters = 0
        self.update(entries)
        self._characters += characters


_answers = _Answers()


@diagnosed
def argument_abi(
    type: Attribute | str,
    *,
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
    conversions: Iterable[Conversion] = (),
) -> ArgumentAbi:
    """The slots that an argument of `type` takes. Raises `AbiError` if it cannot be passed."""
    return _answers.find(_of_argument, type, conversions, (convention, target, index_bits))


@diagnosed
def result_abi(
    type: Attribute | str,
    *,
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
    conversions: Iterable[Conversion] = (),
) -> ResultAbi:
    """The bytes that a result of `type` takes. Raises `AbiError` if it cannot be returned."""
    return _answers.find(_of_result, type, conversions, (convention, target, index_bits))


@diagnosed
def function_abi(
    signature: Attribute | str,
    *,
    convention: str = "unrolled",
    target: str | None = None,
    index_bits: int = 64,
    conversions: Iterable[Conversion] = (),
) -> FunctionAbi:
    """The slots and the result frame of a signature such as `(memref<?xf32>) -> (i32, f64)`.

    On a GPU, one without results is that of a kernel.
    """
    return _answers.find(_of_function, signature, conversions, (convention, target, index_bits))


def _converted(type: Attribute, convert: Converter) -> Attribute:
    """A query leaves a tensor without an ABI, unless a conversion or a tuple is involved."""
    converted = convert(type, asks=isinstance(type, AnyTensorType))
    return type if converted is type and not isinstance(type, TupleType) else as_memref(converted)


def _of_argument(
    type: Attribute, convert: Converter, convention: Convention, target: Target
) -> ArgumentAbi:
    abi = calculator.argument_under(convention, _converted(type, convert), target)
    return replace(abi, type=type)


def _of_result(
    type: Attribute, convert: Converter, convention: Convention, target: Target
) -> ResultAbi:
    abi = calculator.result_under(convention, _converted(type, convert), target)
    return replace(abi, type=type)


def _of_function(
    signature: FunctionType, convert: Converter, convention: Convention, target: Target
) -> FunctionAbi:
    converted = calculator.each_type(partial(_converted, convert=convert), signature)
    abi = calculator.as_written(calculator.abi_under(convention, converted, target), signature)
    return calculator.with_offsets(abi) if calculator.is_kernel(abi, target) else abi


def as_signature(signature: Attribute | str) -> FunctionType:
    if isinstance(signature, str) and re.match(r"\s*(func\.func\b|\(\s*%)", signature):
        raise ParseError(
            "expected only the types of a signature, such as '(memref<?xf32>, i8) -> f64'\n"
            "note: leave out the names, or give a file of whole functions to `rt-types abi`"
        )
    type = as_type(signature)
    if not isinstance(type, FunctionType):
        text = mlir_text(type)
        raise AbiError(
            f"expected a signature such as '({text}) -> ()', got the type {text}\n"
            "note: argument_abi and result_abi answer for a single type"
        )
    return type
