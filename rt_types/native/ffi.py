"""What a handler for XLA's foreign function interface needs."""

from typing import cast

from rt_types.abi import ffi
from rt_types.abi.ffi import ApiVersion, Buffer, CallFrame, ErrorCreateArgs
from rt_types.abi.runtime_structs import Context
from rt_types.native import dsl, libc
from rt_types.native.context import new_message
from rt_types.native.dsl import NULL, VoidPtr, i32, usize
from rt_types.native.system.float_mode import flush_bits, get_float_mode, set_float_mode

__prefix__ = "rt.ffi."


def is_call(frame: CallFrame) -> bool:
    """Otherwise XLA only asks for the handler's version, and this answers."""
    probe = frame.extension_start
    if not probe or probe.type != ffi.METADATA_EXTENSION:
        return True
    version = probe.metadata.api_version
    version.struct_size, version.extension_start = dsl.size_of(ApiVersion), NULL
    version.major_version, version.minor_version = ffi.MAJOR_VERSION, ffi.MINOR_VERSION
    probe.metadata.traits = 0
    return False


def operand(frame: CallFrame, position: int) -> Buffer:
    return frame.args.buffers[position]


def result(frame: CallFrame, position: int) -> Buffer:
    return frame.rets.buffers[position]


def data(buffer: Buffer) -> VoidPtr:
    return buffer.data


def size(buffer: Buffer, axis: int) -> int:
    return buffer.dims[axis]


def enter() -> int:
    """XLA's threads flush subnormals to zero, and a kernel's values must not. Gives the old mode."""
    mode = get_float_mode()
    set_float_mode(mode & ~flush_bits())
    return mode


def leave(mode: int) -> None:
    set_float_mode(mode)


def error(context: Context, frame: CallFrame, has_succeeded: bool) -> VoidPtr:
    """What the handler returns."""
    if has_succeeded:
        return NULL
    message, arguments = new_message(context), dsl.stack(ErrorCreateArgs)
    arguments.struct_size = usize(dsl.offset_of(ErrorCreateArgs, "errc") + dsl.size_of(i32))
    arguments.extension_start, arguments.errc = NULL, ffi.INVALID_ARGUMENT
    arguments.message = cast(str, message) if message else context.format
    created = frame.api.error_create(arguments)
    libc.free(message)
    return created
