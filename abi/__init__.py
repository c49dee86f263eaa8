"""The ABI as frozen data. The report, the header, the lowering and the call all read it."""

from rt_types.abi.calculator import argument_abi, function_abi, result_abi
from rt_types.abi.descriptor import Descriptor
from rt_types.abi.packing.memrefs import PackedMemRef, pack_memref, unpack_memref, view_memref
from rt_types.abi.records import ArgumentAbi, Field, FunctionAbi, ResultAbi, Slot
from rt_types.abi.xla import xla_signature

__all__ = [
    "ArgumentAbi",
    "Descriptor",
    "Field",
    "FunctionAbi",
    "PackedMemRef",
    "ResultAbi",
    "Slot",
    "argument_abi",
    "function_abi",
    "pack_memref",
    "result_abi",
    "unpack_memref",
    "view_memref",
    "xla_signature",
]
