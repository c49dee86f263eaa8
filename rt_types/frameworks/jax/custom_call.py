"""A kernel as one of XLA's custom calls."""

import ctypes
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from rt_types.abi.ffi import BufferType, Handler, nearest_order, takes_layout
from rt_types.abi.packing import arrays
from rt_types.abi.packing.scalars import encode_scalar
from rt_types.abi.packing.specs import MemRefSpec, Spec
from rt_types.arguments import shown
from rt_types.compiler.cache import key_of
from rt_types.compiler.plan import Parameter
from rt_types.elements import Element, element_for_dtype
from rt_types.errors import ArgumentError
from rt_types.frameworks.operations import Operation
from rt_types.locking import LOCK
from rt_types.runtime.call.borrowing import has_room_for
from rt_types.runtime.call.tuples import as_returned
from rt_types.runtime.ffi import load_handler
from rt_types.runtime.functions import Function

TARGETS: dict[str, Function] = {}
"""Those that XLA knows, each as the Python handler that serves it under `rt.jit`."""

_ANY_SIZE = 2**31
"""It stands for a symbolic one. Strides that have room for it have room for less."""


class CustomCall:
    def __init__(self, operation: Operation) -> None:
        self._operation, kind = operation, inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__name__, self.__doc__ = operation.name, operation.function.__doc__
        parameters = [inspect.Parameter(name, kind) for name in operation.plan.keywords]
        self.__signature__ = inspect.Signature(parameters)
        if operation.plan.calls_python:
            reason = "it calls a handler in Python, and XLA's threads do not have the GIL"
            operation.refuse(reason, "give a native handler, or use jax.pure_callback")
        for who, value in operation.values:
            if value.type.element.bits == 6:
                operation.refuse(f"its {who} is a {value.shown}, which XLA lacks", "use 8 bits")

    def __repr__(self) -> str:
        return f"<rt_types.as_jax of @{self._operation.plan.name}{self.__signature__}>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        operation, plan = self._operation, self._operation.plan
        try:
            given = self.__signature__.bind(*arguments, **keywords).args
        except TypeError as error:
            raise ArgumentError(f"@{plan.name}{self.__signature__}: {error}") from None
        operands = list(map(_operand, plan.parameters, given))
        pairs = zip(given, operands, strict=True)
        shapes = operation.shapes(
            [value if np.isscalar(value) else array for value, array in pairs]
        )
        ranks = [*(array.ndim for array in operands), *map(len, shapes)]
        buffers = tuple(
            BufferType(_held(who, value.type), nearest_order(value.type, rank))
            for (who, value), rank in zip(operation.values, ranks, strict=True)
        )
        handler = Handler(plan.name, buffers[: len(operands)], buffers[len(operands) :])
        written = list(map(plan.parameters.index, operation.written))
        dtypes = (result.element.dtypes[0] for result in handler.results)
        types = list(map(jax.ShapeDtypeStruct, shapes, dtypes))
        types += [jax.ShapeDtypeStruct(operands[n].shape, operands[n].dtype) for n in written]
        results = jax.ffi.ffi_call(
            self._target(handler),
            types,
            has_side_effect=operation.has_effects,
            vmap_method="sequential",
            input_layouts=_orders(handler.operands),
            output_layouts=_orders([*handler.results, *(handler.operands[n] for n in written)]),
            input_output_aliases={n: alias for alias, n in enumerate(written, len(shapes))},
        )(*operands)
        return as_returned(results)

    def _target(self, handler: Handler) -> str:
        """The program holds only this name, and no address."""
        operation = self._operation
        name = f"rt_types.{operation.name}.{key_of(operation.key, handler)[: len(operation.key)]}"
        with LOCK:
            if name not in TARGETS:
                address, code = load_handler(operation.function, handler)
                capsule = jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(address))
                jax.ffi.register_ffi_target(name, capsule, platform="cpu")
                # XLA never forgets a target, and may call it even while Python exits.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
                TARGETS[name] = partial(_call_directly, operation, handler)
        return name


def _call_directly(operation: Operation, handler: Handler, *operands: Any) -> Any:
    plan = operation.plan
    given = zip(plan.parameters, operands, strict=True)
    arguments = {p.position: np.array(x) if p.is_written else x for p, x in given}
    returned = operation.function(*arguments.values())
    values = returned if len(plan.results) > 1 else [returned] * len(plan.results)
    results = [
        *(np.asarray(x, y.element.dtypes[0]) for x, y in zip(values, handler.results, strict=True)),
        *(arguments[parameter.position] for parameter in operation.written),
    ]
    return as_returned(results)


def _orders(buffers: Sequence[BufferType]) -> list[tuple[int, ...]]:
    return [buffer.layout.major_to_minor for buffer in buffers]


def _held(who: str, type: Spec) -> Element:
    """The element type in JAX. Without x64 a scalar integer is narrowed, and the handler widens it."""
    dtype = type.element.dtypes[0]
    canonical = jax.dtypes.canonicalize_dtype(dtype)
    if canonical != dtype and (isinstance(type, MemRefSpec) or not type.element.is_integer):
        raise ArgumentError(
            f"{who} has elements of {type.element.name}, and JAX now has only {canonical}\n"
            "note: call jax.config.update('jax_enable_x64', True) first"
        )
    found = type.element if canonical == dtype else element_for_dtype(canonical)
    assert found is not None
    return found


def _operand(parameter: Parameter, value: Any) -> Any:
    type, who = parameter.type, parameter.who
    element = _held(who, type)
    dtype, is_scalar = element.dtypes[0], not isinstance(type, MemRefSpec)
    is_number = np.isscalar(value) or (
        is_scalar and isinstance(value, np.ndarray) and not value.ndim
    )
    if is_number and (is_scalar or parameter.tensor):
        value = _number(value, type.element, dtype, who)
    if not isinstance(value, jax.Array | np.ndarray) or not isinstance(value.dtype, np.dtype):
        raise ArgumentError(
            f"{who}: expected an array of numbers for {parameter.shown}, got {shown(value)}\n"
            f"note: make one with jax.numpy.asarray(..., '{dtype}')"
        )
    # The handler extends a narrowed integer as the type says, so only one signedness will do.
    found, taken = jax.typeof(value), element.dtypes if element == type.element else (dtype,)
    may_cast = np.can_cast(found.dtype, dtype, "same_kind" if found.weak_type else "safe")
    if may_cast and (is_scalar or found.weak_type) and found.dtype not in taken:
        value = jax.numpy.asarray(value, dtype)
    elif found.dtype != value.dtype:
        value = jax.numpy.asarray(value)
    if isinstance(type, MemRefSpec):
        arrays.check_shape(value, value, type, who, parameter.shown)
        layout = BufferType(element, nearest_order(type, value.ndim)).layout
        sizes = [size if isinstance(size, int) else _ANY_SIZE for size in value.shape]
        if not takes_layout(type, layout) and not has_room_for(type, sizes):
            raise ArgumentError(
                f"{who}: at the shape {value.shape}, {type} gives several indices one element\n"
                "note: pass an array that those strides have room for, or declare them as '?'"
            )
    elif value.shape or value.dtype not in taken:
        raise ArgumentError(
            f"{who}: expected a scalar of {dtype} for {type}, got {found}\n"
            f"note: convert it with .astype('{dtype}'), or map over an array with jax.vmap"
        )
    return value


def _number(value: Any, element: Element, held: np.dtype[Any], who: str) -> Any:
    """As an array of rank 0, by the rules of a direct call."""
    exact = np.frombuffer(encode_scalar(value, element, who), element.dtypes[0]).reshape(())
    if held != exact.dtype and exact.astype(held) != exact:
        raise ArgumentError(
            f"{who}: {exact} does not fit {held}, in which JAX now holds an {element.name}\n"
            "note: call jax.config.update('jax_enable_x64', True) first"
        )
    return exact.astype(held)
