"""The attributes of a custom call, as the plain values that its handler takes by keyword."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, TypeAttribute

from rt_types.compiler.artifact import ArrayAttribute
from rt_types.dialects.common import reading
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import element_of

_NOT_FOR_HANDLERS = ("llvm.emit_c_interface", "no_inline")


def keywords_of(call: Operation) -> dict[str, object]:
    return {
        name: _plain(attribute)
        for name, attribute in call.attributes.items()
        if not name.startswith("rt.") and name not in _NOT_FOR_HANDLERS
    }


def _plain(attribute: Attribute) -> object:
    """What has no Python value, such as a type, is its text."""
    for kind, convert in _CONVERSIONS.items():
        if isinstance(attribute, kind):
            return convert(attribute)
    return mlir_text(attribute) if isinstance(attribute, TypeAttribute) else str(attribute)


def _array(attribute: Any, element_type: Attribute, shape: tuple[int, ...]) -> object:
    element = element_of(element_type)
    if element is None or not element.dtypes:
        return np.array(attribute.get_values(), object).reshape(shape).tolist()
    dtype, data = element.dtypes[0], attribute.data.data
    if element.is_integer and element.bits < 8:  # xDSL stores them sign-extended.
        data = np.array(reading.integers_in(attribute), np.int8).astype(dtype).tobytes()
    return ArrayAttribute(data, element, shape)


_CONVERSIONS: dict[type, Callable[[Any], object]] = {
    builtin.ArrayAttr: lambda a: list(map(_plain, a.data)),
    builtin.BytesAttr: lambda a: a.data,
    builtin.DenseArrayBase: lambda a: _array(a, a.elt_type, (len(a),)),
    builtin.DenseIntOrFPElementsAttr: lambda a: _array(a, a.get_element_type(), a.get_shape()),
    builtin.DictionaryAttr: lambda a: {name: _plain(item) for name, item in a.data.items()},
    builtin.FloatAttr: lambda a: a.value.data,
    builtin.IntegerAttr: lambda a: bool(a.value.data) if a.type == builtin.i1 else a.value.data,
    builtin.StringAttr: lambda a: a.data,
    builtin.SymbolRefAttr: lambda a: a.string_value(),
    builtin.UnitAttr: lambda a: True,
}
