"""C headers: which functions one declares, and the text around their declarations."""

import hashlib
import re

from xdsl.dialects.builtin import (
    StringAttr,
)
from xdsl.ir import Operation

from rt_types.abi.attributes import (
    callee_convention,
    conventions_of,
    is_exported,
    stated_target,
)
from rt_types.abi.bindings.c_declarations import Declarations, Function
from rt_types.abi.bindings.c_names import comment
from rt_types.abi.bindings.c_types import PRELUDE
from rt_types.abi.conventions import DEFAULT_SYMBOLS
from rt_types.abi.handles import has_handles
from rt_types.abi.interface import Interface, declared_summary, imports_of
from rt_types.abi.native_types import struct_storage
from rt_types.abi.runtime_structs import Failure
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.func import argument_names
from rt_types.dialects.rt.constraints import constrained_signature
from rt_types.dialects.syntax.signatures import require_headers
from rt_types.errors import AbiError, ParseError
from rt_types.types import KernelContextType

_HANDLE_FUNCTIONS = """\
/* An async token or value is a handle. One that a call returns is yours to drop, and one that you
   pass is borrowed. Under 'status' a call ends after its tasks. Otherwise its arguments must live
   as long as the tasks that use them. */
/* Waits, and tells whether it has succeeded. */
bool rt_async_wait(void *handle);
/* Waits, and points to the content, which is aligned to 8 bytes and lives until the drop. Null after
   a failure. The `allocated` of a memref there is freed as that of any other result. */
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


_FREE = """\
/* Each function returns 0 if it succeeds. Otherwise it writes no result, and sets *message, unless
   `message` is null. A memref result is yours alone. Give this its `allocated`, the `descriptor` of an
   unranked one too, and each message. */
void rt_free(void *memory);"""


def write(interface: Interface) -> str:
    text, faults = c_header(interface)
    if faults:
        raise ParseError("\n".join(faults))
    return text


def c_header(interface: Interface, names: dict[str, str] | None = None) -> tuple[str, list[str]]:
    """A header for C11 and C++17, and a line for each function that it had to leave out.

    `names` receives the identifier of each symbol that it declares.
    """
    headers, functions, faults = require_headers(interface.text, interface.convert), [], []
    ops, imports = [h.function for h in headers if h.function], imports_of(interface.text, headers)
    target = stated_target(ops, interface.target, interface.index_bits)
    for header in headers:
        if (op := header.function) is None:
            faults.append(f"@{header.name} is left out: {str(header.error).splitlines()[0]}")
        elif is_exported(op) or not header.has_body:
            functions.append(_function(op, interface, header.name in imports))
    writer, runtime = Declarations(target, functions, interface), []
    prototypes = [*map(comment, faults), *map(writer.function, functions)]
    prototypes += map(writer.variable, interface.globals)
    if names is not None:
        names |= writer.declared
    if any(f.is_handler and KernelContextType() in f.signature.inputs for f in functions):
        prototypes.insert(0, _set_error_function(target))
    runtime += [_FREE] * bool(interface.chosen and interface.chosen.returns_status)
    runtime += [_HANDLE_FUNCTIONS] * any(has_handles(function.signature) for function in functions)
    body = "\n\n".join(
        [
            PRELUDE,
            f"RT_ASSERT(sizeof(void *) == {target.pointer_bytes});",
            *writer.types.definitions.values(),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(re.sub(r"\b(?=rt_\w+\()", interface.prefix, text) for text in runtime),
            *prototypes,
            "#ifdef __cplusplus\n}\n#endif",
        ]
    )
    guard = f"RT_TYPES_{hashlib.sha256(body.encode()).hexdigest()[:16].upper()}_H"
    title = f"Written by rt-types for {target.triple}, with a {target.index_bits}-bit index."
    return f"{comment(title)}\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n", faults


def _function(op: Operation, interface: Interface, is_import: bool) -> Function:
    """A custom call is declared under the name of its handler. No import has the prefix."""
    name, handler = reading.text(op, "sym_name"), op.attributes.get("rt.custom_call")
    summary = interface.summaries.get(name) or declared_summary(op, interface)
    is_handler, chosen = isinstance(handler, StringAttr), interface.chosen
    conventions = list(conventions_of(op, chosen, DEFAULT_SYMBOLS))
    if is_handler or (is_import and chosen and chosen.returns_status):
        try:
            conventions = [callee_convention(op)]
        except AbiError as error:
            raise AbiError(f"{place(op)}: {error}") from None
    name = handler.data if isinstance(handler, StringAttr) else name
    signature, prefix = constrained_signature(op), interface.prefix * (not is_import)
    return Function(
        op, name, signature, argument_names(op), conventions, summary, prefix, is_handler
    )


def _set_error_function(target: Target) -> str:
    """A kernel's context starts with its failure, whose cause a handler may set."""
    offset_bytes = struct_storage(Failure, target).offsets_bytes["cause"]
    return _SET_ERROR.format(index=offset_bytes // target.pointer_bytes)
