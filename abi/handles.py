"""Async tokens and values where they cross to C."""

from xdsl.dialects.builtin import FunctionType, UnrankedMemRefType
from xdsl.ir import Attribute

from rt_types.abi.values import no_abi
from rt_types.types import AsyncValueType

C_FUNCTIONS = ("rt_async_content", "rt_async_drop", "rt_async_message", "rt_async_wait")
"""A built library exports these if a handle can cross its boundary."""
FREE = "rt_free"
"""One that is built under `status` exports this."""
IS_CHECKED = "rt_checked"
"""It exports this byte too if it is checked, so that bindings which rely on that link to no other."""


def is_handle(type: Attribute) -> bool:
    return type.name in ("async.group", "async.token", "async.value")


def has_handles(signature: FunctionType) -> bool:
    return any(map(is_handle, (*signature.inputs, *signature.outputs)))


def innermost(type: Attribute) -> tuple[Attribute, int]:
    """The type inside the nested async values of `type`, and their depth."""
    depth = 0
    while isinstance(type, AsyncValueType):
        type, depth = type.value_type, depth + 1
    return type, depth


def check_for_c(signature: FunctionType) -> None:
    """Raises `AbiError` for a handle whose content a C caller could not own."""
    for type in filter(is_handle, signature.outputs):
        if isinstance(innermost(type)[0], UnrankedMemRefType):
            raise no_abi(type, "its descriptor would end with the call", "give the memref a rank")
