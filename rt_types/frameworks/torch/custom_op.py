"""A kernel as a custom op of `torch.library`."""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from rt_types.abi.ffi import has_layout, nearest_order
from rt_types.abi.packing import arrays
from rt_types.abi.packing.specs import MemRefSpec, Spec
from rt_types.compiler.plan import Parameter
from rt_types.elements import Kind
from rt_types.foreign.frameworks import dtype_of_torch
from rt_types.frameworks.operations import Operation
from rt_types.layout.xla.values import Layout
from rt_types.locking import LOCK
from rt_types.runtime.call.tuples import as_returned

_NAMESPACE = "rt_types"
_SCALARS = {Kind.BOOL: "bool", Kind.FLOAT: "float", Kind.COMPLEX: "complex"}
_CAPSULE = type(datetime.datetime_CAPI)

_library = torch.library.Library(_NAMESPACE, "FRAGMENT")
_made = Counter[str]()
"""Each op has a name of its own, since it has its own gradient."""


def custom_op(operation: Operation) -> Any:
    plan = operation.plan
    for who, value in operation.values:
        is_tensor = isinstance(value.type, MemRefSpec) or not isinstance(value, Parameter)
        if is_tensor and _dtype(value.type) is None:
            reason = f"its {who} is a {value.shown}, whose elements PyTorch lacks"
            operation.refuse(reason, "pass their bytes, and view them in the kernel")
    named = list(zip(plan.keywords, plan.parameters, strict=True))
    inputs = (f"{_schema_type(p, p in operation.written)} {name}" for name, p in named)
    outputs = ", ".join(["Tensor"] * len(plan.results))
    run = _runner(operation.function, [_converter(result.type) for result in plan.results])
    with LOCK:
        name = f"{operation.name}_{operation.key}_{_made[operation.key]}"
        _made[operation.key] += 1
    op = torch.library.custom_op(
        f"{_NAMESPACE}::{name}",
        run,
        mutates_args=[name for name, p in named if p in operation.written],
        schema=f"({', '.join(inputs)}) -> ({outputs})",
    )
    op.register_fake(partial(_fake, operation))
    if operation.has_effects and not operation.written:  # PyTorch cannot track both.
        op.register_effect(torch.library.EffectType.ORDERED)
    # This skips PyTorch's search for aliases, which the results cannot be.
    _library.impl(name, torch.compiler.disable(run), "CPU")
    return op


def _dtype(type: Spec) -> Any:
    element = type.element
    name = "bool" if element.kind is Kind.BOOL else element.dtypes[0].name
    return getattr(torch, name, None) if element.bits not in (2, 4, 6) else None


def _schema_type(parameter: Parameter, is_written: bool) -> str:
    if isinstance(parameter.type, MemRefSpec):
        return f"Tensor(a{parameter.position}!)" if is_written else "Tensor"
    return _SCALARS.get(parameter.type.element.kind, "SymInt")


def _runner(function: Any, converters: Sequence[Callable[[Any], Any]]) -> Callable[..., Any]:
    if len(converters) == 1:
        (convert,) = converters
        return lambda *arguments: convert(function(*arguments))
    if not converters:
        return lambda *arguments: function(*arguments)
    return lambda *arguments: tuple(map(call, converters, function(*arguments)))


def _converter(type: Spec) -> Callable[[Any], Any]:
    """Gives a result as a tensor that has the fake kernel's strides, and memory of its own."""
    dtype = _dtype(type)
    if not isinstance(type, MemRefSpec):
        return partial(torch.tensor, dtype=dtype)
    is_numpys = type.element.dtypes[0].isbuiltin == 1
    bits = f"i{type.element.size_bytes}"
    wrap = torch.from_numpy if is_numpys else lambda x: torch.from_numpy(x.view(bits)).view(dtype)
    is_dense = type.rank is not None and has_layout(type, Layout(nearest_order(type, type.rank)))

    def convert(result: Any) -> Any:
        if is_dense and result.base.__class__ is _CAPSULE:  # The call has allocated it.
            return wrap(result)
        order = nearest_order(type, len(result.shape))[::-1]
        copy = np.array(np.asarray(result).transpose(order), order="C")
        return wrap(copy.transpose(np.argsort(order)))

    return convert


def _fake(operation: Operation, *arguments: Any) -> Any:
    plan = operation.plan
    for parameter, value in zip(plan.parameters, arguments, strict=True):
        if isinstance(parameter.type, MemRefSpec):
            dtype = dtype_of_torch(value.dtype) or np.dtype("V0")
            array: Any = SimpleNamespace(dtype=dtype, ndim=value.ndim, shape=tuple(value.shape))
            arrays.check_shape(array, value, parameter.type, parameter.who, parameter.shown)
    tensors = [value for value in arguments if isinstance(value, torch.Tensor)]
    results = tuple(
        torch.empty_permuted(
            shape,
            nearest_order(result.type, len(shape))[::-1],
            dtype=_dtype(result.type),
            device=tensors[0].device if tensors else "cpu",
        )
        for result, shape in zip(plan.results, operation.shapes(arguments), strict=True)
    )
    return as_returned(results)
