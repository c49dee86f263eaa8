"""Walks jaxlib's functions, and applies the rule of each op."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

from jaxlib.mlir import ir
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.common.places import position_of
from rt_types.dialects.func import signature_of
from rt_types.dialects.registry import new_context
from rt_types.dialects.rt.constraints import LAYOUT
from rt_types.dialects.syntax.nesting import MAX_REGION_NESTING
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.text import Text
from rt_types.errors import Error, ParseError
from rt_types.layout.xla.values import Layout
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values
from rt_types.lowering.frontend.stablehlo.ops import Op, inner_type, type_of
from rt_types.lowering.frontend.stablehlo.reading import location_of
from rt_types.lowering.ir.outlining import new_function
from rt_types.lowering.tensor.fusion.builder import is_tensor

Rule: TypeAlias = Callable[["Importer", Op], Values]
"""Emits the code of an op, and gives its results."""

_KEPT_ATTRIBUTES = ("rt.", "llvm.")
_DEFAULT = StringAttr("default")
_NAMED = re.compile(r'loc\("([\w.\[\]\']+)"\)')


def attribute_of(attribute: ir.Attribute | str) -> Attribute:
    parser = ModuleParser(new_context(), Text(str(attribute), "<attribute>"))
    parser.keeps_unknown = True
    with parser.reading():
        return parser.parse_attribute()


def kept_attributes(attributes: Sequence[ir.NamedAttribute]) -> dict[str, Attribute]:
    return {a.name: attribute_of(a.attr) for a in attributes if a.name.startswith(_KEPT_ATTRIBUTES)}


def _marks(entry: Iterable[ir.NamedAttribute], type: Attribute) -> dict[str, Attribute]:
    """Those of an argument or a result. As in XLA, it is row-major unless its layout mode differs."""
    given = list(entry)
    mode = next((attribute_of(a.attr) for a in given if a.name == "mhlo.layout_mode"), _DEFAULT)
    if not (isinstance(type, TensorType) and type.get_shape()) or mode == StringAttr("auto"):
        return kept_attributes(given)
    row_major = StringAttr(str(Layout.row_major(type.get_num_dims())))
    return {LAYOUT: row_major if mode == _DEFAULT else mode} | kept_attributes(given)


def _is_tiny(block: ir.Block) -> bool:
    ops = [op.operation for op in block.operations]
    return len(ops) <= 4 and not any(op.regions or op.name == "func.call" for op in ops)


class Importer(ArrayBuilder):
    def __init__(
        self, source: ir.Module, name: str, rules: Mapping[str, Rule], default: Rule
    ) -> None:
        self.module = ModuleOp([anchor := ModuleOp([])])
        super().__init__(anchor, 64, checked=False)
        self.module.body.block.erase_op(anchor)
        self.name, self._rules, self._default = name, rules, default
        self.sources: dict[str, ir.Operation] = {
            op.attributes["sym_name"].value: op.operation
            for op in source.body
            if op.operation.name == "func.func"
        }
        """jaxlib's functions, by name."""
        self.taken = set(self.sources)
        self._functions: dict[str, Operation] = {}
        self._pending: list[Operation] = []
        self._values: dict[ir.Value, SSAValue] = {}
        self._depth = 0

    def run(self, public: Sequence[str]) -> ModuleOp:
        """Only the functions that a public one reaches are imported."""
        for name in public:
            self._declare(name, is_public=True)
        while self._pending:
            self._define(self._pending.pop())
        return self.module

    def region(self, block: ir.Block, arguments: Values) -> Values:
        """Emit the ops of a block at the cursor, and give what it returns."""
        outer, self._depth = self.location, self._depth + 1
        for argument, value in zip(block.arguments, arguments, strict=True):
            self._values[argument] = self.adapted(value, inner_type(type_of(argument.type)))
        *ops, last = block.operations
        for op in ops:
            self._convert(op.operation)
        self.location, self._depth = outer, self._depth - 1
        return [self._values[value] for value in last.operands]

    def invoke(self, name: str, arguments: Values) -> Values:
        """Call a function. One on scalars is inlined into a region, such as that of a reduction.

        A tiny one is inlined anywhere: JAX passes a constant divisor through `where`.
        """
        blocks = self.sources[name].regions[0].blocks
        is_scalar = len(blocks) == 1 and not any(map(is_tensor, arguments))
        if is_scalar and (self._depth > 1 or _is_tiny(blocks[0])):
            return self.region(blocks[0], arguments)
        type = signature_of(self._functions.get(name) or self._declare(name, is_public=False))
        return self.call(name, list(map(self.adapted, arguments, type.inputs)), type.outputs.data)

    def _convert(self, original: ir.Operation) -> None:
        self.location = location_of(original.location, self.name)
        operands = [self._values[value] for value in original.operands]
        op = Op(original.name, original, operands, self.location)
        if self._depth > MAX_REGION_NESTING // 2:
            raise op.refuse(f"regions nest at most {MAX_REGION_NESTING // 2} deep", "flatten them")
        types = self._checked_types(op, [result.type for result in original.results])
        results = self._rules.get(op.name, self._default)(self, op)
        kind = op.name.rpartition(".")[2]
        for result, value, type in zip(original.results, results, types, strict=True):
            self._values[result] = value = self.adapted(value, inner_type(type))
            if is_tensor(value) and not value.name_hint and SSAValue.is_valid_name(kind):
                value.name_hint = kind

    def _checked_types(self, op: Op, types: Sequence[ir.Type]) -> list[Attribute]:
        try:
            return list(map(type_of, types))
        except (ParseError, ValueError) as error:
            reason = str(error).partition("\n")[0] if isinstance(error, Error) else str(error)
            raise op.refuse(reason, "use ranked tensors of plain numbers") from None

    def _declare(self, name: str, is_public: bool) -> Operation:
        source = self.sources[name]
        blocks = source.regions[0].blocks
        # JAX gives a place only to the ops inside.
        places = (location_of(x.location, self.name) for x in chain([source], *blocks))
        location = next(filter(position_of, places), UnknownLoc())
        op, stated = Op(f"@{name}", source, (), location), source.attributes["function_type"].value
        if len(blocks) > 1:
            raise op.refuse("it has branches", "use stablehlo.case and stablehlo.while")
        sides = [self._checked_types(op, types) for types in (stated.inputs, stated.results)]
        is_seen = is_public or not blocks
        inputs, outputs = (types if is_seen else list(map(inner_type, types)) for types in sides)
        body = Region(Block(arg_types=inputs)) if blocks else Region()
        function = new_function(name, FunctionType.from_lists(inputs, outputs), body, is_public)
        function.location = location
        function.attributes |= kept_attributes(op.attributes)
        for key, types in (("arg_attrs", inputs), ("res_attrs", outputs)) if is_seen else ():
            entries = list(map(_marks, op.attribute(key) or [()] * len(types), types))
            if any(entries):
                function.properties[key] = ArrayAttr(map(DictionaryAttr, entries))
        if blocks:
            names = (_NAMED.fullmatch(str(argument.location)) for argument in blocks[0].arguments)
            function.written_names = [found and found[1] for found in names]  # type: ignore[attr-defined]
            self._pending.append(function)
        self.module.body.block.add_op(function)
        self._functions[name] = function
        return function

    def _define(self, function: Operation) -> None:
        body, source = function.regions[0].block, self.sources[reading.text(function, "sym_name")]
        self.move_to(body)
        self.location = function.location
        results = self.region(source.regions[0].blocks[0], body.args)
        self.op("func.return", list(map(self.adapted, results, signature_of(function).outputs)))
