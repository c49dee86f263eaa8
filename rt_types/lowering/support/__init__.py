"""The native support code that kernels call. It is LLVM IR, in the files beside this one."""

from collections.abc import Collection
from functools import cache
from importlib.resources import files
from string import Template

from xdsl.dialects.builtin import (
    FunctionType,
    ModuleOp,
    UnitAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue

from rt_types.abi.descriptor import GLOBAL_MARK
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Builder, Extent
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import new_function
from rt_types.types import KernelContextType

MARK = "rt.support"
"""The attribute that tells a declaration of support code from a user's."""

CONTEXT = KernelContextType()
CONTEXT_BYTES = 104
"""The size of `%rt.context` where pointers are widest."""

TASK_BYTES = 168
"""The size of `%rt.task` where pointers are widest."""
PAYLOAD_OFFSET_BYTES = 8
"""How far after the address of an async value its content lies."""

_Signature = tuple[list[Attribute], list[Attribute]]

TASK_FUNCTIONS: dict[str, _Signature] = {
    "rt.add_to_group": ([CONTEXT, POINTER, POINTER], [i64]),
    "rt.block": ([POINTER], []),
    "rt.drop": ([POINTER], []),
    "rt.handle": ([POINTER, i64], [POINTER]),
    "rt.inherit": ([CONTEXT, POINTER], [i1]),
    "rt.launch": ([POINTER], []),
    "rt.new_group": ([i64], [POINTER]),
    "rt.new_task": ([CONTEXT, POINTER, i64, i64, i1], [POINTER]),
    "rt.retain": ([POINTER], []),
}

_SIGNATURES: dict[str, _Signature] = {
    **TASK_FUNCTIONS,
    "rt.abort_unless": ([CONTEXT, i1], []),
    "rt.adopt": ([CONTEXT, POINTER], [i1]),
    "rt.align": ([POINTER, i64], [POINTER]),
    "rt.alloc": ([CONTEXT, i64, i64], [POINTER]),
    "rt.atomic_load": ([POINTER, i64], [i64]),
    "rt.bare": ([CONTEXT, POINTER, POINTER, i64], [POINTER]),
    "rt.borrow_buffer": ([POINTER], [POINTER]),
    "rt.call_host": ([CONTEXT, i64, POINTER], [i1]),
    "rt.cause": ([CONTEXT], [POINTER]),
    "rt.close": ([CONTEXT], []),
    "rt.compare_exchange": ([POINTER, i64, i64, i64], [i64]),
    "rt.copy": ([i64, i64, POINTER, POINTER, POINTER, POINTER, POINTER, i64], [i1]),
    "rt.copy_job": ([POINTER, i64], []),
    "rt.copy_plan": ([POINTER, POINTER, POINTER, i64], [i1]),
    "rt.decode_float": ([i64, i64, i64], [f64]),
    "rt.drain": ([CONTEXT], []),
    "rt.duplicate": ([POINTER, i64], [POINTER]),
    "rt.encode_float": ([f64, i64, i64, i64], [i64]),
    "rt.fail": ([CONTEXT, POINTER, i64, i64, i64, i64], []),
    "rt.flush": ([], []),
    "rt.free": ([CONTEXT, POINTER], []),
    "rt.has_size": ([CONTEXT, i64, i64, i64], [i1]),
    "rt.has_stack": ([CONTEXT], [i1]),
    "rt.hear_outcome": ([CONTEXT, POINTER], [i1]),
    "rt.is_counted": ([POINTER], [i1]),
    "rt.is_listed": ([POINTER, i64, POINTER], [i1]),
    "rt.is_unique": ([CONTEXT, POINTER], [i1]),
    "rt.lend_buffer": ([POINTER, i1], [POINTER]),
    "rt.move": ([POINTER, POINTER, i64], []),
    "rt.multiply_add": ([i64, i64, i64], [i64]),
    "rt.open": ([CONTEXT], []),
    "rt.own_buffer": ([POINTER, POINTER], []),
    "rt.prefetch": ([POINTER, i64], []),
    "rt.print_float": ([f64], []),
    "rt.print_signed": ([i64], []),
    "rt.print_text": ([i64], []),
    "rt.print_unsigned": ([i64], []),
    "rt.release": ([CONTEXT, POINTER], [i1]),
    "rt.release_later": ([CONTEXT, POINTER, i64], []),
    "rt.set_cause": ([CONTEXT, POINTER], []),
    "rt.release_buffer": ([CONTEXT, POINTER], []),
    "rt.retain_buffer": ([POINTER], []),
    "rt.store_bits": ([POINTER, i64, i64], []),
    "rt.tell_outcome": ([CONTEXT, POINTER, i1], []),
    "rt.zero": ([POINTER, i64], []),
}


def call(
    b: Builder, name: str, *arguments: SSAValue | Extent, context: SSAValue | None = None
) -> list[SSAValue]:
    """Call support code. Indices are converted, and the context is by default the running call's."""
    inputs, outputs = _SIGNATURES[name]
    given = list(arguments)
    if CONTEXT in inputs:
        given.insert(0, context or b.value("rt.context", (), CONTEXT))
    operands = [
        b.integer(value) if type == i64 else b.index(value)
        for value, type in zip(given, inputs, strict=True)
    ]
    return list(b.call(name, operands, outputs))


def is_support(function: Operation) -> bool:
    return MARK in function.attributes


def declare_called(module: ModuleOp) -> None:
    """Declare the support functions that `module` calls and does not have yet."""
    called = {reading.text(op, "callee") for op in ops_in(module) if op.name == "func.call"}
    present = {reading.text(op, "sym_name") for op in module.ops if is_support(op)}
    for name in sorted(called & _SIGNATURES.keys() - present):
        declaration = new_function(name, FunctionType.from_lists(*_SIGNATURES[name]), Region())
        declaration.attributes[MARK] = UnitAttr()
        module.body.block.add_op(declaration)


def from_template(package: str, names: tuple[str, ...], target: Target, **fields: object) -> str:
    """The IR in some of a package's `.ll` files, with the widths of `target` filled in."""
    text = "\n".join(files(package).joinpath(f"{name}.ll").read_text("utf-8") for name in names)
    is_wide, has_wide_index = target.pointer_bytes == 8, target.index_bits == 64
    return Template(text).substitute(
        fields,
        payload_offset_bytes=PAYLOAD_OFFSET_BYTES,
        spare_bits=int(is_wide),
        global_mark=GLOBAL_MARK,
        even_global_mark=GLOBAL_MARK if is_wide else GLOBAL_MARK - 1,
        task_bytes=TASK_BYTES,
        lone_bytes=TASK_BYTES + PAYLOAD_OFFSET_BYTES,
        size=f"i{8 * target.pointer_bytes}",
        largest_size=2 ** (8 * target.pointer_bytes - 1) - 1,
        to_size="bitcast" if is_wide else "trunc",
        index=f"i{target.index_bits}",
        from_index="bitcast" if has_wide_index else "sext",
        to_index="bitcast" if has_wide_index else "trunc",
    )


_TASKS = ("pool", "tasks", "groups")
_ALWAYS = ("libc", "context", "memory", "atomics", "copy", "floats", "print", "tensors", "xla")


@cache
def support_ir(target: Target, standalone: bool = False, shared: bool = False) -> str:
    """The support code. Linking takes only the functions that a module calls.

    A module that `is_shared` pays for locks. In a Python process, its tasks run on the one pool
    that `tasks_ir` defines.
    """
    names = [*_ALWAYS, "standalone" if standalone else "hosted", "shared" if shared else "alone"]
    has_pool = standalone and shared
    return from_template(
        __name__,
        (*names, "threads", *(*_TASKS, "handles") * has_pool),
        target,
        optional="" if has_pool else "extern_weak",  # A copy can do without libpthread.
        is_linux=int("linux" in target.triple),
    )


def tasks_ir(target: Target) -> str:
    return support_ir(target, shared=True) + from_template(__name__, _TASKS, target)


def is_shared(called: Collection[str]) -> bool:
    """Whether code that calls these functions shares its context with tasks or with a host."""
    return any(name in called for name in ("rt.call_host", *TASK_FUNCTIONS))
