"""XLA's `LayoutProto` and `TileProto`, with the fields that only old releases wrote.

The descriptors are built here, in a private pool, so they cannot clash with XLA's or TensorFlow's.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, unknown_fields
from google.protobuf.message import DecodeError

from rt_types.errors import ArgumentError, ParseError
from rt_types.layout.checks import INT64_MIN, shown

T = TypeVar("T")

_MESSAGES = {
    "TileProto": {1: "int64[] dimensions"},
    "SplitConfigProto": {1: "int64 dimension", 2: "int64[] split_indices"},
    "LayoutProto": {
        1: "int64[] minor_to_major",
        2: "int64[] padded_dimensions",
        3: "int64 padding_value",
        4: "int64 format",
        5: "int64 max_sparse_elements",
        6: "TileProto[] tiles",
        7: "int64 element_size_in_bits",
        8: "int64 memory_space",
        9: "int64[] dim_level_types",
        10: "bytes physical_shape",
        11: "int64 index_primitive_type",
        12: "int64 pointer_primitive_type",
        13: "int64[] dim_unique",
        14: "int64[] dim_ordered",
        15: "int64 dynamic_shape_metadata_prefix_bytes",
        16: "int64 tail_padding_alignment_in_elements",
        17: "SplitConfigProto[] split_configs",
    },
}
"""Enums and bools are int64 here, which is the same on the wire."""

_TILE_CODES: dict[int | str, int] = {"*": INT64_MIN, "d": INT64_MIN + 1}
_TYPE_CODES = {
    None: 0, "s1": 30, "s2": 26, "s4": 21, "s8": 2, "s16": 3, "s32": 4, "s64": 5,
    "u1": 31, "u2": 27, "u4": 22, "u8": 6, "u16": 7, "u32": 8, "u64": 9,
}  # fmt: skip
"""The integers of XLA's `PrimitiveType`."""
_TYPES = ("index_primitive_type", "pointer_primitive_type")
_DENSE, _SPARSE = 1, 2
_NUMBERS = ("element_size_in_bits", "memory_space", "dynamic_shape_metadata_prefix_bytes")
_UNSUPPORTED = {
    "padded_dimensions": "state the padding as a tile",
    "physical_shape": "XLA no longer has such sparse arrays",
}


def _build_classes() -> dict[str, Any]:
    # XLA's file is proto3. Only proto2 tells an invalid format, which is 0, from an absent one.
    file = descriptor_pb2.FileDescriptorProto(name="layout.proto", package="xla", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if kind.removesuffix("[]") in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".xla.{kind.removesuffix('[]')}"
            else:
                field.type = field.TYPE_BYTES if kind == "bytes" else field.TYPE_INT64
            if kind == "int64[]":
                field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    messages = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(messages[name]) for name in _MESSAGES}


_CLASSES = _build_classes()


def write_tile(sizes: Iterable[int | str]) -> bytes:
    return _write("TileProto", _tile_fields(sizes))


def write_layout(layout: Mapping[str, Any]) -> bytes:
    if (count := layout["max_sparse_elements"]) is not None:
        return _write("LayoutProto", {"format": _SPARSE, "max_sparse_elements": count or None})
    if layout["bit_planes"]:
        raise ArgumentError(
            "the LayoutProto of jaxlib 0.12 has no field for bit planes\n"
            "note: store the layout's text, or pickle it"
        )
    fields = {name: value for name, value in layout.items() if value}
    fields |= {name: _TYPE_CODES[layout[name]] or None for name in _TYPES}
    fields["tiles"] = [_tile_fields(tile.dimensions) for tile in layout["tiles"]]
    fields["split_configs"] = [
        {"dimension": axis or None, "split_indices": points}
        for axis, points in layout["split_configs"]
    ]
    return _write("LayoutProto", fields)


def _tile_fields(sizes: Iterable[int | str]) -> dict[str, object]:
    return {"dimensions": [_TILE_CODES.get(size, size) for size in sizes]}


def _write(name: str, fields: dict[str, object]) -> bytes:
    """A field that is None is left out, as proto3 leaves out a 0."""
    return bytes(_CLASSES[name](**fields).SerializeToString())


def read_tile(data: bytes, construct: Callable[[Any], T]) -> T:
    return _read("TileProto", data, lambda message: construct(_tile_sizes(message)))


def read_layout(data: bytes, construct: Callable[..., T]) -> T:
    return _read("LayoutProto", data, partial(_layout, construct))


def _read(name: str, data: object, convert: Callable[[Any], T]) -> T:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ParseError(
            f"expected the bytes of a {name}, got {type(data).__name__} {shown(data)}\n"
            "note: a message's SerializeToString() gives them"
        )
    try:
        return convert(_CLASSES[name].FromString(bytes(data)))
    except DecodeError:
        raise ParseError(
            f"{shown(bytes(data))} is not a {name}: the bytes are cut short, or are not protobuf"
        ) from None
    except ArgumentError as error:
        raise ParseError(f"invalid {name}: {error}") from None


def _known(message: Any) -> Any:
    """A field that we cannot read might move elements, so it is not skipped."""
    if len(unknown := unknown_fields.UnknownFieldSet(message)):
        field = unknown[0]
        raise ArgumentError(
            f"{message.DESCRIPTOR.name} has no field {field.field_number} "
            f"of wire type {field.wire_type}\n"
            "note: the bytes are of another message, or from a newer XLA"
        )
    return message


def _tile_sizes(message: Any) -> list[int | str]:
    return [_decoded(size, _TILE_CODES) for size in _known(message).dimensions]


def _decoded(code: int, codes: Mapping[T, int]) -> T | int:
    return next((name for name, other in codes.items() if other == code), code)


def _layout(construct: Callable[..., T], message: Any) -> T:
    _check_old_fields(_known(message))
    return construct(
        message.minor_to_major,
        map(_tile_sizes, message.tiles),
        tail_padding_alignment_in_elements=message.tail_padding_alignment_in_elements or 1,
        split_configs=[(s.dimension, s.split_indices) for s in map(_known, message.split_configs)],
        max_sparse_elements=message.max_sparse_elements if message.format == _SPARSE else None,
        **{name: getattr(message, name) for name in _NUMBERS},
        **{name: _decoded(getattr(message, name), _TYPE_CODES) for name in _TYPES},
    )


def _check_old_fields(message: Any) -> None:
    """Level types are dropped, as they are in text; a padding value means nothing by itself."""
    for name, note in _UNSUPPORTED.items():
        if getattr(message, name):
            raise ArgumentError(f"the old field {name} is set, and has no equivalent\nnote: {note}")
    if message.HasField("format") and message.format not in (_DENSE, _SPARSE):
        got = message.format or "0, which is 'invalid{}'"
        raise ArgumentError(f"the format must be 1 (dense) or 2 (sparse), got {got}")
    if message.max_sparse_elements and message.format != _SPARSE:
        raise ArgumentError("max_sparse_elements is set, but the format is not sparse")
