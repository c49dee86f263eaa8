"""Machine code in this process's memory."""

import ctypes
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from rt_types.compiler.llvm.codegen import add_glue, host_machine, linked, optimize
from rt_types.errors import CompileError
from rt_types.lowering.support import helpers


class Code:
    """Loaded code and its globals. Both are freed with the last reference to this."""

    def __init__(
        self, images: Sequence[bytes], exports: Collection[str], imports: Mapping[str, int]
    ) -> None:
        library = llvm.JITLibraryBuilder().add_current_process()
        for image in images:
            library.add_object_img(image)
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        try:
            # A JIT keeps something of each library that it ever held, so each has its own.
            self._tracker = library.link(llvm.create_lljit_compiler(use_jit_link=True), "code")
        except RuntimeError as error:
            raise CompileError(f"cannot link the kernel: {error}") from None
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}
        self.needs: list[object] = []
        """What the code calls, and so has to outlive it."""


def load(
    text: str,
    *libraries: str,
    exports: Collection[str],
    imports: Mapping[str, int],
    cpu: str = "host",
    vectorize: bool = True,
) -> Code:
    """Optimise LLVM IR for `cpu`, and load it."""
    image = object_file(text, *libraries, exports=exports, cpu=cpu, vectorize=vectorize)
    return link([image], exports, imports)


class Glue(NamedTuple):
    """IR that is added once the rest is optimised, and the symbols that it needs of that."""

    text: str
    needs: Collection[str]


def object_file(
    text: str,
    *libraries: str,
    exports: Collection[str],
    cpu: str,
    vectorize: bool = True,
    glue: Glue | None = None,
) -> bytes:
    machine = host_machine(cpu)
    with linked(machine, text, *libraries) as module:
        optimize(machine, module, {*exports, *(glue.needs if glue else ())}, vectorize)
        if glue:
            add_glue(machine, module, glue.text, exports)
        image: bytes = machine.emit_object(module)
    return image


def link(images: Sequence[bytes], exports: Collection[str], imports: Mapping[str, int]) -> Code:
    return Code(images, exports, _helpers_in(b"".join(images)) | dict(imports))


def immortal(code: Code) -> Code:
    """Never free `code`: something may call it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code


def all_helpers() -> dict[str, int]:
    return conversions().addresses | _arithmetic().addresses


def _helpers_in(image: bytes) -> dict[str, int]:
    """The helpers that an object file names. Most name none, and then none is compiled."""
    found: dict[str, int] = {}
    for names, library in (_arithmetic_names(), _arithmetic), (helpers.CONVERSIONS, conversions):
        if any(name.encode() in image for name in names):
            found |= library().addresses
    return found


def _unoptimized(text: str, exports: Collection[str]) -> Code:
    machine = host_machine("generic", speed=1)
    with linked(machine, text) as module:
        return immortal(Code([machine.emit_object(module)], exports, {}))


@cache
def conversions() -> Code:
    return _unoptimized(str(helpers.conversions_ir()), helpers.CONVERSIONS)


@cache
def _arithmetic_names() -> list[str]:
    return [name for name in helpers.arithmetic_ir().definitions if name.startswith("__")]


@cache
def _arithmetic() -> Code:
    return _unoptimized(str(helpers.arithmetic_ir()), _arithmetic_names())
