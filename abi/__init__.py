"""The ABI as frozen data. The report, the header, the lowering and the call all read it."""

from typing import TYPE_CHECKING

from rt_types.lazy import lazy_names

if TYPE_CHECKING:
    from rt_types.abi.descriptor import Descriptor
    from rt_types.abi.packing import PackedArguments, PackedMemRef
    from rt_types.abi.packing.calls import pack_arguments
    from rt_types.abi.packing.memrefs import pack_memref, unpack_memref, view_memref
    from rt_types.abi.queries import argument_abi, function_abi, result_abi
    from rt_types.abi.records import ArgumentAbi, Field, FunctionAbi, ResultAbi, Slot
    from rt_types.abi.xla import xla_signature

__all__ = [
    "ArgumentAbi",
    "Descriptor",
    "Field",
    "FunctionAbi",
    "PackedArguments",
    "PackedMemRef",
    "ResultAbi",
    "Slot",
    "argument_abi",
    "function_abi",
    "pack_arguments",
    "pack_memref",
    "result_abi",
    "unpack_memref",
    "view_memref",
    "xla_signature",
]

_HOMES = {
    "descriptor": "Descriptor",
    "packing": "PackedArguments PackedMemRef",
    "packing.calls": "pack_arguments",
    "packing.memrefs": "pack_memref unpack_memref view_memref",
    "queries": "argument_abi function_abi result_abi",
    "records": "ArgumentAbi Field FunctionAbi ResultAbi Slot",
    "xla": "xla_signature",
}

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
