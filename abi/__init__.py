"""The ABI as frozen data. The report, the lowering and the call all read these records."""

from rt_types.abi.calculator import argument_abi, function_abi, result_abi
from rt_types.abi.records import ArgumentAbi, Field, FunctionAbi, ResultAbi, Slot

__all__ = [
    "ArgumentAbi",
    "Field",
    "FunctionAbi",
    "ResultAbi",
    "Slot",
    "argument_abi",
    "function_abi",
    "result_abi",
]
