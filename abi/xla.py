"""XLA's conversions of a user's signature into the one that its runtime calls."""

from collections.abc import Iterable

from xdsl.dialects.builtin import FunctionType, MemRefType
from xdsl.ir import Attribute

from rt_types.abi.calculator import abi_under, each_type
from rt_types.abi.conventions import XLA
from rt_types.abi.handles import is_handle
from rt_types.abi.queries import as_signature
from rt_types.abi.targets import find_target
from rt_types.abi.values import as_memref
from rt_types.arguments import diagnosed
from rt_types.errors import AbiError
from rt_types.types import KernelContextType
from rt_types.types.conversions import Conversion, Converter, flattened


@diagnosed
def xla_signature(
    signature: Attribute | str,
    *,
    results_to_outs: bool = False,
    conversions: Iterable[Conversion] = (),
) -> FunctionType:
    """The context comes first, each tensor becomes its memref, and each tuple its members.

    With `results_to_outs`, the results become the last arguments, which the caller allocates.
    Raises `AbiError` if a type has no place in the `xla` convention.
    """
    given = flattened(each_type(Converter(conversions), as_signature(signature)))
    inputs, outputs = list(map(as_memref, given.inputs)), list(map(as_memref, given.outputs))
    abi_under(XLA, FunctionType.from_lists(inputs, outputs), find_target())
    if inputs[:1] != [KernelContextType()]:
        inputs.insert(0, KernelContextType())
    if results_to_outs:
        return FunctionType.from_lists(inputs + outputs, [])
    return FunctionType.from_lists(inputs, outputs)


def outs_of(signature: FunctionType) -> list[int]:
    """The positions of the results that are copied into the caller's memrefs."""
    outs = [i for i, type in enumerate(signature.outputs) if isinstance(type, MemRefType)]
    if outs and any(map(is_handle, signature.outputs)):
        raise AbiError(
            f"result {outs[0]} cannot be copied to an out while a task may still write it\n"
            "note: await the tasks first, or return the memref in an !async.value"
        )
    return outs
