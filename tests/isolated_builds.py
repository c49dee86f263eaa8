"""Building in another process, which LLVM may abort."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import op_cases
import upstream

import rt_types as rt

C_LIBRARY = """
    (a?(sin|cos|tan)h?|atan2|cbrt|ceil|erfc?|exp|exp2|exp10|expm1|floor|fma|fmax|fmin|fmod|frexp|ldexp
    |log|log10|log1p|log2|nearbyint|pow|round|sincos|sqrt|trunc)f?
    |abort|dprintf|free|malloc|mem(cpy|move|set)|snprintf|strlen|write"""
LIBGCC_AND_COMPILER_RT = """
    __(add|sub|mul|div)[sd]f3|__(eq|ne|lt|le|gt|ge|unord)[sd]f2|__extendsfdf2|__truncdfsf2
    |__fix(uns)?[sd]f[sd]i|__float(un)?[sd]i[sd]f|__(u?div|u?mod|mul|ashl|ashr|lshr)[sd]i3
    |__aeabi_(u?[il]2[fd]|[fd]2u?[il]z|u?[il]div(mod)?|mem(cpy|move|set|clr)[48]?|unwind_cpp_pr.)"""
FOR_128_BITS = "__(u?div|u?mod|mul|ashl|ashr|lshr)ti3"
ALSO = {
    "aarch64": FOR_128_BITS,
    "i686": "_GLOBAL_OFFSET_TABLE_",
    "riscv32": "__atomic_(load|compare_exchange)_8",
    "riscv64": FOR_128_BITS,
    "wasm32": f"{FOR_128_BITS}|__stack_pointer",
    "x86_64": FOR_128_BITS,
}


def build(source, architecture, cpu, path):
    if architecture == "jit":
        rt.compile(source, cpu=cpu)  # A module with one public function is loaded at once.
        return []
    rt.build(source, path, target=architecture, cpu=cpu)
    known = "|".join([C_LIBRARY, LIBGCC_AND_COMPILER_RT, ALSO.get(architecture, "")])
    needed = upstream.run("llvm-nm", "--undefined-only", "--just-symbol-name", path).split()
    return [name for name in needed if not re.fullmatch(known, name, re.VERBOSE)]


class Builder:
    def __init__(self, path):
        self.path, self.pool = path, None

    def fault(self, source, machine):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(build, source, *machine, self.path).result()
        except BrokenProcessPool:
            self.pool = None
            return "LLVM aborted"
        except rt.Error as error:
            return error

    def faults(self, batch, form, machine):
        """A batch that fails is bisected down to its cases."""
        fault = self.fault(op_cases.module(batch, form), machine)
        if not fault or len(batch) == 1:
            return [f"{batch[0].body} ({form}): {fault}"] if fault else []
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        found = [line for half in halves for line in self.faults(half, form, machine)]
        return found or [f"{len(batch)} cases together ({form}): {fault}"]
