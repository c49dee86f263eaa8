"""The parts of a C header that describe the runtime: contexts, slots and handles."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import MemRefType

from rt_types.abi.bindings.c_types import CTypes
from rt_types.abi.native_types import struct_storage
from rt_types.abi.records import FunctionAbi
from rt_types.abi.runtime_structs import Failure, XlaContext
from rt_types.abi.targets import Target
from rt_types.types import KernelContextType

_XLA_CONTEXT = """\
/* The context of a call under 'xla'. Point `results` to the result buffer, which is aligned to 8
   bytes; the call sets the rest. If it has `failed`, there are no results, and `message` is yours
   to free. That is null after a success, or if there was no memory for it. */"""

HANDLE_FUNCTIONS = """\
/* An async token or value is a handle. One that a call returns is yours to drop, and one that you
   pass is borrowed. The arguments of a call must live as long as the tasks that use them. */
/* Waits, and tells whether it has succeeded. */
bool rt_async_wait(void *handle);
/* Waits, and points to the content, which is aligned to 8 bytes and lives until the drop. Null after
   a failure. The `allocated` of a memref there is yours to free, once, unless it is an argument's
   or a global's. */
void *rt_async_content(void *handle);
/* Waits, and gives the message of the failure, which is yours to free. Null after a success. */
char *rt_async_message(void *handle);
/* Gives the handle up. It neither waits for the task nor stops it. */
void rt_async_drop(void *handle);"""

_SET_ERROR = """\
#ifndef RT_HAS_rt_set_error
#define RT_HAS_rt_set_error
/* Makes a custom call fail once its handler returns. `context` is the handler's argument, and the
   text must outlive the call and its handles. */
static inline void rt_set_error(void *context, const char *message) {{
  ((const char **)context)[{index}] = message;
}}
#endif"""


def define_xla_context(types: CTypes) -> None:
    storage = struct_storage(XlaContext, types.target)
    types.definitions.setdefault("about rt_xla_context", _XLA_CONTEXT)
    types.struct("rt_xla_context", storage, ["void *", "char *", "bool"])


def set_error_function(target: Target) -> str:
    """A kernel's context starts with its failure, whose cause a handler may set."""
    offset_bytes = struct_storage(Failure, target).offsets_bytes["cause"]
    return _SET_ERROR.format(index=offset_bytes // target.pointer_bytes)


def xla_slots(abi: FunctionAbi, names: Sequence[str], types: CTypes) -> Iterator[str]:
    """A line for each argument, which says what its slots point to."""
    yield f"args has {abi.num_slots} slots, and each points to its value:"
    first = len(abi.leading_slots)
    if first:
        yield "  args[0]: the context, an rt_xla_context *"
    for name, argument in zip(names, abi.arguments, strict=True):
        last, type = first + argument.num_slots - 1, argument.type
        if isinstance(type, MemRefType):
            yield f"  args[{first}] to args[{last}]: {name}, the fields of an {types.of(type)} in order"
        else:
            is_context = isinstance(type, KernelContextType)
            yield f"  args[{first}]: {name}, {'an rt_xla_context *' if is_context else types.of(type)}"
        first = last + 1
