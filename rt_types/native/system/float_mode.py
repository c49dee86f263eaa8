"""A thread's floating-point mode: its rounding, and whether it flushes subnormals to zero."""

from rt_types.native import dsl
from rt_types.native.dsl import Ptr, config, i32


@dsl.extern
@dsl.symbol("llvm.x86.sse.stmxcsr")
def store_mxcsr(to: Ptr[i32]) -> None: ...
@dsl.extern
@dsl.symbol("llvm.x86.sse.ldmxcsr")
def load_mxcsr(source: Ptr[i32]) -> None: ...
@dsl.extern
@dsl.symbol("llvm.aarch64.get.fpcr")
def get_fpcr() -> int: ...
@dsl.extern
@dsl.symbol("llvm.aarch64.set.fpcr")
def set_fpcr(mode: int) -> None: ...


def flush_bits() -> int:
    """Those of a mode that flush subnormal operands and results."""
    return 0x8040 if config.target.architecture == "x86_64" else 1 << 24 | 1 << 19


def get_float_mode() -> int:
    """It is known only on x86-64 and AArch64."""
    mode = 0
    if config.target.architecture == "x86_64":
        word = dsl.stack_array(i32)
        store_mxcsr(word)
        mode = int(word[0])
    elif config.target.architecture == "aarch64":
        mode = get_fpcr()
    return mode


def set_float_mode(mode: int) -> None:
    if config.target.architecture == "x86_64":
        word = dsl.stack_array(i32)
        word[0] = i32(mode)
        load_mxcsr(word)
    elif config.target.architecture == "aarch64":
        set_fpcr(mode)
