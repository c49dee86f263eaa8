"""Lowered types and constants, as LLVM IR spells them."""

import struct
from functools import lru_cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    VectorType,
)
from xdsl.ir import Attribute

from rt_types.abi.values import no_abi
from rt_types.native.ir_text import Value, listed
from rt_types.types.llvm import AnyStructType, PackedStructType

_NAMES = {
    "f16": "half",
    "bf16": "bfloat",
    "f32": "float",
    "f64": "double",
    "llvm.ptr": "ptr",
    "llvm.void": "void",
}


@lru_cache(maxsize=1024)
def type_text(type: Attribute) -> str:
    if isinstance(type, IntegerType):
        return f"i{type.bitwidth}"
    if isinstance(type, VectorType) and type.get_num_dims() == 1:
        return f"<{type.get_shape()[0]} x {type_text(type.element_type)}>"
    if isinstance(type, llvm.LLVMArrayType):
        return f"[{type.size.data} x {type_text(type.type)}]"
    if isinstance(type, AnyStructType):
        members = f"{{{listed(map(type_text, type.types))}}}"
        return f"<{members}>" if isinstance(type, PackedStructType) else members
    if type.name not in _NAMES:
        raise no_abi(type, "no kernel computes with it", "use a float of at most 64 bits")
    return _NAMES[type.name]


def constant(value: Attribute, type: Attribute) -> Value:
    if isinstance(value, IntegerAttr):
        return Value(type_text(type), str(value.value.data))
    if isinstance(value, FloatAttr):
        type_text(type)  # Refuses the floats that xDSL cannot pack.
        return _scalar(value.type.pack([value.value.data]), type)
    if not isinstance(value, DenseIntOrFPElementsAttr) or not isinstance(type, VectorType):
        raise no_abi(
            value, "only numbers and vectors can be constants", "put it in a memref.global"
        )
    data, step = value.data.data, value.get_element_type().compile_time_size
    lanes = [_scalar(data[i : i + step], type.element_type) for i in range(0, len(data), step)]
    return Value(
        type_text(type), f"splat ({lanes[0]})" if len(lanes) == 1 else f"<{listed(lanes)}>"
    )


@lru_cache(maxsize=256)
def _scalar(data: bytes, type: Attribute) -> Value:
    text = type_text(type)
    if not isinstance(type, AnyFloat):
        return Value(text, str(int.from_bytes(data, "little", signed=True)))
    if text == "float":  # LLVM spells it as the double of the same value.
        data = struct.pack("<d", *struct.unpack("<f", data))
    prefix = {"half": "0xH", "bfloat": "0xR"}.get(text, "0x")
    return Value(text, prefix + data[::-1].hex().upper())
