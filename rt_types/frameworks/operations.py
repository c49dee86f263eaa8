"""What JAX and PyTorch both need to know of a function, to make an operation of it."""

import re
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NoReturn, TypeAlias

from rt_types.abi.packing.specs import MemRefSpec, Spec, TokenSpec, VectorSpec
from rt_types.arguments import shown
from rt_types.compiler.cache import key_of
from rt_types.compiler.plan import Parameter, Result
from rt_types.errors import ArgumentError
from rt_types.layout.algebra.strided import UNKNOWN
from rt_types.native.cpython.objects import Kernel
from rt_types.runtime.compilation import Compilation
from rt_types.runtime.functions import Function, flat, plan_of

ResultShapes: TypeAlias = Callable[..., Sequence[Any]]

_KEY_DIGITS = 24


class Operation:
    """A tuple in the signature stands for its members, one by one."""

    def __init__(self, function: Any, result_shapes: ResultShapes | None, framework: str) -> None:
        if not isinstance(kernel := getattr(function, "__self__", None), Kernel):
            raise ArgumentError(
                f"expected a function of a module, got {shown(function)}\n"
                "note: give one such as rt.compile(source).f or rt.load(path).f"
            )
        compilation: Compilation = kernel.compilation  # type: ignore[assignment]
        self.function: Function = flat(function)
        self.plan = plan_of(function)
        self._framework = framework
        self._result_shapes = result_shapes
        self.written = [p for p in self.plan.parameters if p.is_written or p.reaches_handler]
        self.has_effects = bool(self.plan.variables) or not (self.plan.results or self.written)
        """Whether a call must run even if nothing uses what it gives."""
        self.values: list[tuple[str, Parameter | Result]] = [
            *((p.who, p) for p in self.plan.parameters),
            *((f"result {n}", result) for n, result in enumerate(self.plan.results)),
        ]
        for who, value in self.values:
            self._check(who, value)
        if not callable(result_shapes) and not (result_shapes is None and self._is_static):
            raise ArgumentError(
                f"@{self.plan.name} needs a function as result_shapes"
                f"{', since a result has a dynamic size' * (result_shapes is None)}\n"
                "note: give one of the arguments, as in result_shapes=lambda x: x.shape"
            )
        word = re.sub(r"\W", "_", self.plan.name, flags=re.ASCII)
        self.key = key_of(compilation.__dask_tokenize__(), self.plan.name)[:_KEY_DIGITS]
        """It is the same in another process only if that has the same kernel, with the same state."""
        self.name = f"{'_' * (not word[:1].isalpha())}{word}"

    def refuse(self, reason: str, remedy: str) -> NoReturn:
        raise ArgumentError(
            f"@{self.plan.name} cannot be an operation of {self._framework}: {reason}\nnote: {remedy}"
        )

    def shapes(self, arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
        """That of each result. A size may be symbolic."""
        stated = [_stated_sizes(result.type) for result in self.plan.results]
        if self._result_shapes is None:
            return stated  # type: ignore[return-value]
        given = self._result_shapes(*arguments)
        is_sequence = isinstance(given, Sequence) and not isinstance(given, str)
        if is_sequence and not any(isinstance(each, Sequence) for each in given):
            given = [given if _is_dynamic(sizes) or len(stated) == 1 else sizes for sizes in stated]
        if not is_sequence or len(given) != len(stated):
            raise ArgumentError(
                f"@{self.plan.name} has {len(stated)} result{'s' * (len(stated) != 1)}, and "
                f"result_shapes gave {shown(given)}\n"
                "note: return one shape, as a tuple, or a list with one for each result"
            )
        for n, (result, shape) in enumerate(zip(self.plan.results, given, strict=True)):
            if not _is_shape_of(shape, stated[n]):
                raise ArgumentError(
                    f"result {n} of @{self.plan.name} is a {result.shown}, and result_shapes gave "
                    f"{shown(shape)}\nnote: return a shape of that type, which depends on no "
                    "array's contents"
                )
        return list(map(tuple, given))

    @property
    def _is_static(self) -> bool:
        return not any(_is_dynamic(_stated_sizes(result.type)) for result in self.plan.results)

    def _check(self, who: str, value: Parameter | Result) -> None:
        if value.is_async or isinstance(value.type, TokenSpec):
            self.refuse(f"its {who} is async", "call it from a function that awaits that")
        if (
            isinstance(value.type, VectorSpec)
            or value.type.is_pointer
            or not value.type.element.dtypes
        ):
            reason = f"its {who} is a {value.shown}, which is no array and no number"
            self.refuse(reason, "call it from a function on tensors, memrefs and scalars")


def _stated_sizes(type: Spec) -> tuple[Any, ...] | None:
    if not isinstance(type, MemRefSpec):
        return ()
    return type.stated.sizes if type.stated else None


def _is_dynamic(sizes: tuple[Any, ...] | None) -> bool:
    return sizes is None or UNKNOWN in sizes


def _is_shape_of(shape: object, sizes: tuple[Any, ...] | None) -> bool:
    if not isinstance(shape, Sequence) or not all(map(_is_size, shape)):
        return False
    wanted = [UNKNOWN] * len(shape) if sizes is None else sizes
    return len(shape) == len(wanted) and all(
        size in (UNKNOWN, n) for n, size in zip(shape, wanted, strict=True)
    )


def _is_size(value: Any) -> bool:
    """An integer, or a framework's symbol for one."""
    if isinstance(value, Integral):
        return int(value) >= 0
    return not isinstance(value, float | Sequence | None) and not hasattr(value, "shape")
