"""jaxlib's context and passes. As a program, it reads bytecode and writes it anew."""

import mmap
import sys
from functools import cache
from tempfile import NamedTemporaryFile

from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo
from jaxlib.mlir.passmanager import PassManager

from rt_types.dialects.syntax.jax_constants import detach_constants, finder, reference

_PRODUCER_OFFSET = 5
"""In bytecode, after the magic number and the version."""


@cache
def _dialects() -> ir.DialectRegistry:
    stablehlo.register_stablehlo_passes()
    _jax_mlir_ext.register_dialects(registry := ir.DialectRegistry())
    return registry


def new_context() -> ir.Context:
    """A context keeps every constant that it has read, so each program gets its own."""
    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    context.append_dialect_registry(_dialects())
    context.load_all_available_dialects()
    for register in stablehlo.register_dialect, chlo.register_dialect, sdy.register_dialect:
        register(context)
    mhlo.register_mhlo_dialect(context)
    # Only this loads the dialect of the quantized types, without which they could not be named.
    run_passes(ir.Module.parse("", context), "vhlo-legalize-to-stablehlo")
    return context


def run_passes(module: ir.Module, passes: str) -> None:
    PassManager.parse(f"builtin.module({passes})", module.context).run(module.operation)


def parse_aligned(bytecode: bytes, context: ir.Context) -> ir.Module:
    """MLIR refuses bytecode whose address is less aligned than its resources, as that of `bytes` may be.

    A mapped file starts a page. LLVM maps one that has four pages or more, and that does not end
    where a page does. So the name of the producer is made longer, by a multiple of the alignment.
    """
    padding = 4 * mmap.PAGESIZE + (0 if len(bytecode) % mmap.PAGESIZE else mmap.PAGESIZE // 2)
    head, rest = bytecode[:_PRODUCER_OFFSET], memoryview(bytecode)[_PRODUCER_OFFSET:]
    with NamedTemporaryFile() as file:
        file.writelines([head, b" " * padding, rest])
        file.flush()
        return ir.Module.parseFile(file.name, context)


def upgraded(module: ir.Module) -> ir.Module:
    """A portable artifact becomes today's StableHLO."""
    if any(op.operation.name.startswith("vhlo.") for op in module.body):
        upgrade = f"vhlo-to-version{{target={stablehlo.get_current_version()}}}"
        run_passes(module, f"{upgrade}, vhlo-legalize-to-stablehlo")
    return module


def _rewrite(bytecode: bytes) -> None:
    """What it writes refers to the large constants by their offsets in `bytecode`."""
    module, find = upgraded(parse_aligned(bytecode, new_context())), finder(bytecode)
    detach_constants(
        module.operation,
        lambda data: None if (at := find(data)) < 0 else reference(0, at, len(data)),
    )
    module.operation.write_bytecode(sys.stdout.buffer)


if __name__ == "__main__":
    try:
        _rewrite(sys.stdin.buffer.read())
    except ir.MLIRError as error:
        sys.exit(next((each.message for each in error.error_diagnostics), error.message))
