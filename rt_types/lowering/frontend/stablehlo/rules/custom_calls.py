"""`custom_call`, as a call of a declaration that is marked `rt.custom_call`."""

from collections.abc import Iterable

from jaxlib.mlir import ir
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    StringAttr,
    TupleType,
)
from xdsl.ir import Attribute, Region

from rt_types.dialects.rt.constraints import LAYOUT
from rt_types.layout.xla.values import Layout
from rt_types.lowering.calls.custom_calls import CUSTOM_CALL
from rt_types.lowering.frontend.stablehlo.builder import Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, attribute_of, kept_attributes
from rt_types.lowering.frontend.stablehlo.ops import Op, type_of
from rt_types.lowering.frontend.stablehlo.rules.shapes import numbers_in
from rt_types.lowering.ir.outlining import new_function
from rt_types.lowering.ir.symbols import unique_name


def custom_call(b: Importer, op: Op) -> Values:
    """A result that aliases an operand needs nothing, since a handler only reads that."""
    target, shapes = op.value("call_target_name"), op.integers("indices_of_shape_operands")
    passed = [i for i in range(len(op.operands)) if i not in shapes]
    inputs, outputs = [type_of(op.original.operands[i].type) for i in passed], op.result_types
    # The layouts and the shapes of a result that is a tuple are those of its members.
    whole = outputs[0] if len(outputs) == 1 and (shapes or op.attribute("result_layouts")) else None
    outputs = list(whole.types) if isinstance(whole, TupleType) else outputs

    name = unique_name(f"{target}.{len(b.taken)}", ".", b.taken)
    declaration = new_function(name, FunctionType.from_lists(inputs, outputs), Region())
    declaration.attributes |= _configuration(op) | {CUSTOM_CALL: StringAttr(target)}
    declaration.location = b.location
    if layouts := op.attribute("operand_layouts"):
        declaration.properties["arg_attrs"] = _constraints(layouts[i] for i in passed)
    if layouts := op.attribute("result_layouts"):
        declaration.properties["res_attrs"] = _constraints(layouts)
    b.module.body.block.add_op(declaration)

    results = b.call(name, list(map(b.adapted, (op.operands[i] for i in passed), inputs)), outputs)
    for i, (result, position) in enumerate(zip(results, shapes, strict=False)):
        if isinstance(whole, TupleType) or any(op.original.results[i].uses):
            found, wanted = b.sizes(result), numbers_in(b, op.operands[position])
            b.check_sizes(f"result {i} of the custom call '{target}'", found, wanted)
    return [b.joined(results)] if isinstance(whole, TupleType) else results


def _configuration(op: Op) -> dict[str, Attribute]:
    found = kept_attributes(op.attributes)
    for config in filter(None, map(op.attribute, ("backend_config", "mhlo.backend_config"))):
        if isinstance(given := attribute_of(config), DictionaryAttr):
            found |= given.data
        elif given != StringAttr(""):
            found["backend_config"] = given
    return found


def _constraints(orders: Iterable[ir.Attribute]) -> Attribute:
    """A scalar needs none. A token has the layout of one, though it is an empty vector here."""
    layouts = (Layout(list(map(int, order))) for order in orders)
    entries = ({LAYOUT: StringAttr(str(layout))} if layout.rank else {} for layout in layouts)
    return ArrayAttr(map(DictionaryAttr, entries))
