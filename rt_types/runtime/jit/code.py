"""Machine code in this process's memory."""

import ctypes
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from rt_types.compiler import cache
from rt_types.compiler.llvm import codegen
from rt_types.errors import CompileError
from rt_types.locking import once

_HELPER = re.compile(rb"__(u?(div|mod)ti3|(extend|trunc)[hsd]f|float(un)?ti|fix|powi)")
_LIBRARIES_PER_JIT = 16
"""A JIT takes a millisecond to make, but keeps something of each library that it ever held."""

_library_numbers = count()


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """Its libraries keep it alive."""
    return llvm.create_lljit_compiler(use_jit_link=True)


class Code:
    """Loaded code and its globals. Both are freed with the last reference to this."""

    def __init__(
        self, images: Sequence[bytes], exports: Collection[str], imports: Mapping[str, int]
    ) -> None:
        codegen.initialize()
        library = llvm.JITLibraryBuilder().add_current_process()
        for image in images:
            library.add_object_img(image)
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        number = next(_library_numbers)
        try:
            self._tracker = library.link(_jit(number // _LIBRARIES_PER_JIT), f"code{number}")
        except RuntimeError as error:
            raise CompileError(f"cannot link the kernel: {error}") from None
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}


def link(images: Sequence[bytes], exports: Collection[str], imports: Mapping[str, int]) -> Code:
    """Most object files name none of the compiler's helpers, and then none is compiled."""
    needed = helpers() if any(map(_HELPER.search, images)) else {}
    return Code(images, exports, needed | dict(imports))


@once
def helpers() -> dict[str, int]:
    """The compiler's runtime library: what LLVM calls where the CPU has no instruction."""

    def make() -> tuple[bytes, list[str]]:
        from rt_types.compiler.llvm.compiler_rt import arithmetic_ir, conversions_ir

        text, machine = arithmetic_ir(conversions_ir()), codegen.host_machine("generic", speed=1)
        with codegen.linked(machine, str(text)) as module:
            return machine.emit_object(module), [n for n in text.definitions if n.startswith("__")]

    image, names = cache.fetch("helpers", make)
    return immortal(Code([image], names, {}))


def immortal(code: Code) -> dict[str, int]:
    """Never free `code`: something may call it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code.addresses
