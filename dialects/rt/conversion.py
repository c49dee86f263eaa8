"""Converting the signature of a function or a custom call, and recording how it was written."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, FunctionType, StringAttr, TupleType
from xdsl.ir import Attribute, Operation

from rt_types.dialects.common import reading
from rt_types.dialects.func import argument_names, signature_of
from rt_types.types.conversions import Converter, flattened, members
from rt_types.types.printer import mlir_text

WRITTEN = "rt.written"
"""The arguments' names, the text of each type, and the converted signature with its tuples."""


def convert_signature(function: Operation, convert: Converter) -> None:
    """Each member of a tuple becomes an argument or a result, with the attributes of the tuple."""
    written, names = signature_of(function), argument_names(function)
    converted = record_signature(function, written, names, convert)
    if converted is not None:
        function.properties["function_type"] = flattened(converted)
        function.written_names = [  # type: ignore[attr-defined]
            member for pair in zip(names, converted.inputs, strict=True) for member in _names(*pair)
        ]
        repeat_entries(function.properties, "", converted.inputs.data, converted.outputs.data)


def record_signature(
    op: Operation, written: FunctionType, names: Sequence[str], convert: Converter
) -> FunctionType | None:
    """The converted signature, or None if neither conversions nor tuples change it."""
    converted = convert(written)
    assert isinstance(converted, FunctionType)
    if flattened(converted) == written:
        return None
    texts = _texts([*written.inputs, *written.outputs])
    op.attributes[WRITTEN] = ArrayAttr(
        [ArrayAttr(map(StringAttr, names)), ArrayAttr(texts), converted]
    )
    return converted


def record_outputs(function: Operation, types: Sequence[Attribute]) -> None:
    """Add the results that `rt.set_output` gives, which no signature shows."""
    if WRITTEN in function.attributes:
        names, texts, converted = reading.get(function, WRITTEN, ArrayAttr).data
        converted = FunctionType.from_lists(converted.inputs.data, [*converted.outputs, *types])
        function.attributes[WRITTEN] = ArrayAttr(
            [names, ArrayAttr([*texts, *_texts(types)]), converted]
        )


def _texts(types: Sequence[Attribute]) -> list[StringAttr]:
    return [StringAttr(mlir_text(type)) for type in types]


def repeat_entries(
    owner: dict[str, Attribute],
    prefix: str,
    inputs: Sequence[Attribute],
    outputs: Sequence[Attribute],
) -> None:
    """Give each member of a tuple the tuple's entry in `arg_attrs` or `res_attrs`."""
    for name, types in (f"{prefix}arg_attrs", inputs), (f"{prefix}res_attrs", outputs):
        if isinstance(entries := owner.get(name), ArrayAttr):
            pairs = zip(entries.data, types, strict=False)
            owner[name] = ArrayAttr(entry for entry, type in pairs for _ in members([type]))


def _names(name: str, type: Attribute) -> list[str]:
    if not isinstance(type, TupleType):
        return [name]
    return [
        inner for i, member in enumerate(type.types) for inner in _names(f"{name}[{i}]", member)
    ]
