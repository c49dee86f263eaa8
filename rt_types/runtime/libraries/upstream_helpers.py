"""The functions that a library built by upstream MLIR expects of the process that loads it."""

import ctypes

from rt_types.abi.targets import Target
from rt_types.compiler.entry.ir_values import axes_field, first_element, load_unranked
from rt_types.locking import once
from rt_types.lowering.support import support_ir
from rt_types.native.ir_text import FunctionText, ModuleText, Value
from rt_types.runtime.jit import code, copier

_ALLOCATORS = {"alloc": "malloc", "aligned_alloc": "aligned_alloc", "free": "free"}


def addresses(target: Target) -> dict[str, int]:
    libc, found = ctypes.CDLL(None), _memref_copy(target) | code.helpers()
    for theirs, ours in _ALLOCATORS.items():
        found[f"_mlir_memref_to_llvm_{theirs}"] = (
            ctypes.cast(libc[ours], ctypes.c_void_p).value or 0
        )
    return found


@once
def _memref_copy(target: Target) -> dict[str, int]:
    """Upstream's `memrefCopy(element_bytes, source, target)`, on pointers to unranked memrefs."""
    text = ModuleText()
    with text.function(
        "memrefCopy", "void", [f"i{target.index_bits}", "ptr", "ptr"], "external"
    ) as f:
        unit = f.cast("sext", f.parameters[0], "i64")
        (rank, sizes, *source), (_, _, *result) = (
            _side(f, p, unit, target) for p in f.parameters[1:]
        )
        threads = Value("i64", "1")  # The library may have threads of its own.
        is_copied = f.call("i1", "rt.copy", rank, unit, sizes, *source, *result, threads)
        with f.when(f.compare(is_copied, "eq", 0)):
            f.call("void", "abort")
        f.do("ret void")
    imports = copier.addresses("host", target.index_bits)
    return code.load_support(
        target, lambda: [str(text), support_ir(target)], ["memrefCopy"], imports, "host"
    )


def _side(f: FunctionText, memref: Value, unit: Value, target: Target) -> list[Value]:
    """The rank, the sizes, the first element and the strides."""
    found = load_unranked(f, memref, target)
    rank, descriptor = found.rank, found.descriptor
    first = first_element(f, descriptor, unit, target)
    sizes, strides = (
        axes_field(f, descriptor, name, rank, target) for name in ("sizes", "strides")
    )
    return [rank, sizes, first, strides]
