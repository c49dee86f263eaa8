"""The table of a module's large constants, which the driver fills in as it lowers the module."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Operation

from rt_types.abi.packing.arrays import address_of
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.targets import Target
from rt_types.abi.values import spec_of
from rt_types.arguments import shown
from rt_types.compiler.artifact import Bound, Constant, Data, Folded, Literal, Span
from rt_types.compiler.constants import folding
from rt_types.compiler.constants.folding import Expression
from rt_types.dialects.common import reading
from rt_types.dialects.syntax import resources
from rt_types.dialects.syntax.blobs import Blobs, Bytes
from rt_types.dialects.syntax.literals import zero_extended
from rt_types.errors import ArgumentError
from rt_types.layout.xla.values import Layout
from rt_types.lowering.emit.globals import is_imported
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.symbols import BOUND, numbered_names
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.loops.contraction_panels import pack_constants
from rt_types.lowering.memref.globals import size_bytes_of, symbol_of
from rt_types.types.layouts import LayoutAttr, placement_of
from rt_types.types.shaped import element_of, has_identity_layout, static_view

_HOLDERS = ("llvm.mlir.global", "memref.global", "ml_program.global")
_MAX_GROWTH = 4
"""A layout with more padding is left to the limits on other globals."""


class ConstantTable:
    def __init__(self, module: ModuleOp, target: Target, blobs: Blobs) -> None:
        self._module, self._target = module, target
        self._blobs = {id(data): number for number, (_, data) in enumerate(blobs)}
        self._bound: Collection[str] = ()
        self._folded: dict[str, Expression] = {}
        self._values: dict[str, tuple[Bound | Folded, int]] = {}

    def bind(self, names: Collection[str]) -> None:
        """Keep the passes from looking for the values of these resources."""
        if not names:
            return
        self._bound, used = set(names), dict[str, None]()
        for op, resource in resources.uses_in(self._module):
            used[name := resource.resource_handle.data] = None
            if name not in self._bound or op.name in _HOLDERS:
                continue
            if op.name != "arith.constant" or not isinstance(resource.type, TensorType):
                reason = f"its value must be known, but dense_resource<{name}> is bound to an array"
                raise refuse(op, reason, "load the value from a memref.global")
            op.attributes[BOUND] = UnitAttr()
        if unused := [name for name in names if name not in used]:
            raise ArgumentError(
                f"the module has no dense_resource named {shown(unused)[1:-1]}; it has "
                f"{shown(list(used))[1:-1] or 'none'}\nnote: correct the name, or leave it out"
            )
        table = {**resources.table_of(self._module), **dict.fromkeys(names, resources.BOUND)}
        self._module.attributes[resources.RESOURCES] = DictionaryAttr(table)

    def fold(self) -> None:
        self._folded = folding.fold(self._module, self._bound)

    def lay_out(self) -> None:
        """Settle the layout of each `memref.global`, and so where its bytes come from."""
        globals = {op: op.properties.get("initial_value") for op in self._module.ops}
        pack_constants(self._module, [op for op, value in globals.items() if self._is_free(value)])
        names = numbered_names("laid_out", self._bound)
        for op, value in globals.items():
            if not (isinstance(value, DenseResourceAttr) or self._is_free(value)):
                continue
            type = reading.get(op, "type", MemRefType)
            with blaming(op):
                size_bytes = size_bytes_of(op, self._target)
            if isinstance(value, DenseIntOrFPElementsAttr):
                is_compact = size_bytes <= _MAX_GROWTH * len(value.data.data)
                if not (isinstance(type.layout, LayoutAttr) and is_compact):
                    continue
                self._folded[name := next(names)] = folding.identity(value)
                op.properties["initial_value"] = DenseResourceAttr.from_params(name, value.type)
            self._values[symbol_of(op)] = self._value_of(op, type, size_bytes), size_bytes

    def constants(self) -> Iterator[Constant]:
        """Those that the lowered module imports."""
        for op in self._module.ops:
            if isinstance(op, llvm.GlobalOp) and is_imported(op):
                name, literal = op.sym_name.data, op.value
                value: Any
                if isinstance(literal, DenseIntOrFPElementsAttr):
                    value, size_bytes = self._data(literal.data.data), len(literal.data.data)
                else:
                    value, size_bytes = self._values[name]
                alignment = reading.integer(op, "alignment", 1)
                yield Constant(name, value, size_bytes, alignment, op.constant is None)

    def _is_free(self, value: object) -> bool:
        """Whether it can be given any layout."""
        if isinstance(value, DenseResourceAttr):
            return value.resource_handle.data in self._folded
        return folding.is_large(value)

    def _value_of(self, op: Operation, type: MemRefType, size_bytes: int) -> Bound | Folded:
        name = reading.get(op, "initial_value", DenseResourceAttr).resource_handle.data
        if expression := self._folded.get(name):
            layout = Layout.row_major(type.get_num_dims())
            text = expression.text(layout if has_identity_layout(type) else type.layout.data)  # type: ignore[union-attr]
            return Folded(text, tuple(map(self._literal, expression.inputs)))
        spec, view = spec_of(type, self._target), static_view(type)
        if not isinstance(spec, MemRefSpec):
            reason = f"NumPy has no dtype for the elements of dense_resource<{name}>"
            raise refuse(op, reason, "give it a wider type, or a blob in the text")
        is_dense = size_bytes == type.element_count() * spec.element.size_bytes
        if not placement_of(type) and not (is_dense and view and view.offset == 0):
            reason = f"no array can be bound to dense_resource<{name}>, since {type} has gaps or an offset"
            raise refuse(op, reason, "make the global dense, and take a view of it")
        return Bound(name, spec, reading.has(op, "constant"))

    def _literal(self, value: DenseIntOrFPElementsAttr) -> Literal:
        data: Bytes = value.data.data
        element = element_of(value.get_element_type())
        assert element is not None
        if isinstance(value.get_element_type(), IntegerType):
            data = zero_extended(value, element.bits, element.size_bytes)
        return Literal(self._data(data), element, value.get_shape())

    def _data(self, data: Bytes) -> Data:
        """An array can be pickled, and without a copy."""
        array = np.frombuffer(data, np.uint8)
        whole: Any = data if id(data) in self._blobs else getattr(data, "obj", None)
        if id(whole) not in self._blobs:
            return array
        start = address_of(array) - address_of(np.frombuffer(whole, np.uint8))
        return Span(self._blobs[id(whole)], start, start + len(array))
