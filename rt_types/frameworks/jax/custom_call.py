"""A kernel as one of XLA's custom calls."""

import ctypes
from collections.abc import Sequence
from inspect import signature
from typing import Any

import jax
import numpy as np

from rt_types.abi.ffi import BufferType, Handler, nearest_order, takes_layout
from rt_types.abi.packing import arrays
from rt_types.abi.packing.scalars import encode_scalar
from rt_types.abi.packing.specs import MemRefSpec, Spec
from rt_types.compiler.cache import key_of
from rt_types.compiler.plan import Parameter
from rt_types.elements import Element, element_for_dtype
from rt_types.errors import ArgumentError
from rt_types.frameworks.operations import Operation
from rt_types.locking import LOCK
from rt_types.runtime.call.borrowing import has_room_for
from rt_types.runtime.call.tuples import as_returned
from rt_types.runtime.ffi import load_handler

_registered: dict[str, object] = {}
"""The code of each target. XLA never forgets one, and an executable may call it at any time."""


class CustomCall:
    def __init__(self, operation: Operation) -> None:
        self._operation, function = operation, operation.function
        self.__name__, self.__doc__ = operation.name, function.__doc__
        self.__signature__ = signature(function)
        if operation.plan.calls_python:
            reason = "it calls a handler in Python, and XLA's threads do not have the GIL"
            operation.refuse(reason, "give a native handler, or use jax.pure_callback")
        for who, value in operation.values:
            if value.type.element.bits == 6:
                operation.refuse(f"its {who} is a {value.shown}, which XLA lacks", "use 8 bits")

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
            has_side_effect=bool(plan.variables) or not types,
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
            if name not in _registered:
                address, code = load_handler(operation.function, handler)
                capsule = jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(address))
                jax.ffi.register_ffi_target(name, capsule, platform="cpu")
                _registered[name] = code
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # XLA may run on at the exit.
        return name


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
    if np.isscalar(value) and (is_scalar or parameter.tensor):
        return np.frombuffer(encode_scalar(value, element, who), dtype).reshape(())
    if not isinstance(value, jax.Array | np.ndarray):
        raise ArgumentError(
            f"{who}: expected an array for {parameter.shown}, got {value.__class__.__name__}\n"
            f"note: make one with jax.numpy.asarray(..., '{dtype}')"
        )
    found = jax.typeof(value)
    may_cast = np.can_cast(found.dtype, dtype, "same_kind" if found.weak_type else "safe")
    if may_cast and (is_scalar or found.weak_type) and found.dtype not in element.dtypes:
        value = jax.numpy.asarray(value, dtype)
    elif found.dtype != value.dtype:
        value = jax.numpy.asarray(value)
    if isinstance(type, MemRefSpec):
        arrays.check_shape(value, value, type, who, parameter.shown)
        layout = BufferType(element, nearest_order(type, value.ndim)).layout
        if not takes_layout(type, layout) and not has_room_for(type, value.shape):
            raise ArgumentError(
                f"{who}: at the shape {value.shape}, {type} gives several indices one element\n"
                "note: pass an array that those strides have room for, or declare them as '?'"
            )
    elif value.shape or value.dtype not in element.dtypes:
        raise ArgumentError(
            f"{who}: expected a scalar of {dtype} for {type}, got {found}\n"
            f"note: convert it with .astype('{dtype}'), or map over an array with jax.vmap"
        )
    return value
