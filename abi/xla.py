"""XLA's conversions of a user's signature into the one that its runtime calls."""

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute

from rt_types.abi.calculator import as_signature, function_abi
from rt_types.abi.values import as_memref
from rt_types.types import KernelContextType


def xla_signature(signature: Attribute | str, *, results_to_outs: bool = False) -> FunctionType:
    """The context comes first, and each tensor becomes a row-major memref.

    With `results_to_outs`, the results become the last arguments, which the caller allocates.
    Raises `AbiError` if a type has no place in the `xla` convention.
    """
    given = as_signature(signature)
    inputs, outputs = list(map(as_memref, given.inputs)), list(map(as_memref, given.outputs))
    function_abi(FunctionType.from_lists(inputs, outputs), convention="xla")
    if inputs[:1] != [KernelContextType()]:
        inputs.insert(0, KernelContextType())
    if results_to_outs:
        return FunctionType.from_lists(inputs + outputs, [])
    return FunctionType.from_lists(inputs, outputs)
