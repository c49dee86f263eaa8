"""Values on the command line: numbers, lists and `.npy` files in; text and `.npy` files out."""

import ast
import cmath
import math
import os
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from rt_types.abi.packing.arrays import check_array
from rt_types.abi.packing.scalars import encode_scalar
from rt_types.abi.packing.specs import MemRefSpec, TokenSpec, VectorSpec
from rt_types.abi.packing.stored import NDArray
from rt_types.cli import npy
from rt_types.cli.terminal import printable
from rt_types.compiler.plan import CallPlan, Parameter
from rt_types.elements import Element
from rt_types.errors import ArgumentError
from rt_types.files import refuse_overwriting
from rt_types.runtime.buffers import Buffer

_WORDS = {"true": True, "false": False, "nan": math.nan, "inf": math.inf, "infinity": math.inf}


class _Words(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_WORDS[node.id.lower()]) if node.id.lower() in _WORDS else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, float | complex) and cmath.isinf(node.value):
            raise ValueError("a finite number would become an infinity")
        return node


def read_argument(word: str, parameter: Parameter) -> object:
    if isinstance(parameter.type, TokenSpec) and word.lower() in ("none", "ready"):
        return None
    if word.lower().endswith(".npy"):
        return _load(word, parameter)
    try:
        value = ast.literal_eval(_Words().visit(ast.parse(word.strip(), mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if os.path.exists(word):
            return _load(word, parameter)
        raise ArgumentError(
            f"{parameter.who}: expected a value of {parameter.shown}, got {word[:80]!r}\n"
            "note: give a number, a quoted list such as '[[1, 2], [3, 4]]', or a .npy file"
        ) from None
    is_array = isinstance(parameter.type, MemRefSpec | VectorSpec)
    return _array(value, parameter) if is_array else value


def _array(value: object, parameter: Parameter) -> NDArray:
    """Each number is checked as a scalar argument would be, so none is silently cast."""
    shape: list[int] = []
    level = [value]
    while any(isinstance(item, list | tuple) for item in level):
        lengths = {len(item) if isinstance(item, list | tuple) else 0 for item in level}
        if len(lengths) > 1 or not all(isinstance(item, list | tuple) for item in level):
            raise ArgumentError(
                f"{parameter.who}: the lists on axis {len(shape)} have the lengths {sorted(lengths)}\n"
                "note: give them all one length"
            )
        shape.append(lengths.pop())
        level = [inner for item in level for inner in item]  # type: ignore[attr-defined]
    data = b"".join(encode_scalar(item, parameter.type.element, parameter.who) for item in level)
    try:
        return np.frombuffer(data, parameter.type.element.dtypes[0]).reshape(shape).copy()
    except ValueError as error:
        raise ArgumentError(f"{parameter.who}: {error}") from None


def _load(path: str, parameter: Parameter) -> NDArray:
    def check(array: NDArray) -> None:
        type, element, who = parameter.type, parameter.type.element, parameter.who
        if isinstance(type, MemRefSpec):
            check_array(array, type, who, parameter.tensor)
        elif not isinstance(type, VectorSpec | TokenSpec) and array.ndim:
            encode_scalar(array, element, who)

    return npy.load(path, parameter.type.element, check, f"{parameter.who}: ")


def settled(returned: Any, count: int) -> list[Any]:
    """The results of a call, once its futures are done."""
    results = [returned] if count == 1 else list(returned or ())
    return [value.result() if isinstance(value, Future) else value for value in results]


class Output(NamedTuple):
    label: str
    file_name: str
    element: Element


def inputs_of(parameters: Sequence[Parameter]) -> list[Output]:
    return [
        Output(f"random {p.name}: {p.shown}", f"random-{p.name}.npy", p.type.element)
        for p in parameters
    ]


def outputs_of(plan: CallPlan) -> list[Output]:
    """The results, and then the arguments that the kernel may write."""
    results = [
        Output(f"result {i}: {result.shown}", f"result{i}.npy", result.type.element)
        for i, result in enumerate(plan.results)
    ]
    return results + [
        Output(f"{p.name}: {p.type}", f"written-{p.name}.npy", p.type.element)
        for p in plan.parameters
        if p.is_written
    ]


def check_destinations(folder: Path, outputs: Sequence[Output], inputs: Sequence[str]) -> None:
    for output in outputs:
        refuse_overwriting(folder / output.file_name, inputs)
        if not output.element.dtypes:
            raise ArgumentError(f"cannot save {output.label}: NumPy has no dtype for it")


def report(
    outputs: Sequence[Output], values: Sequence[Any], folder: Path | None, in_brief: bool = False
) -> None:
    """In brief, only the shape of an array is printed."""
    values = [np.asarray(value) if isinstance(value, Buffer) else value for value in values]
    for output, value in zip(outputs, values, strict=True):
        is_brief = in_brief and np.ndim(value)
        text = f", of shape {value.shape}" if is_brief else f" = {_shown(value, output.element)}"
        click.echo(printable(output.label) + text)
    for output, value in zip(outputs, values, strict=True):
        if folder and value is not None:
            dtype = None if isinstance(value, np.ndarray) else output.element.dtypes[0]
            npy.save(folder / output.file_name, np.asarray(value, dtype))


def _shown(value: object, element: Element) -> str:
    """With the fewest digits that tell the value from its neighbours."""
    if value is None:
        return "ready"
    if not isinstance(value, np.ndarray):
        return str(value if element.is_integer else element.dtypes[0].type(value))
    text = np.array2string(value, separator=", ", floatmode="unique", max_line_width=100)
    return f"\n{text}" if "\n" in text else text
