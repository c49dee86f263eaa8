"""What Python code needs of the dynamic loader and the linker of the system that it runs on."""

import ctypes
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from rt_types.native.system import elf

_C_LIBRARIES = {"darwin": ["libSystem.B.dylib"], "win32": ["ucrtbase"]}.get(
    sys.platform, ["libc.so.6", "libm.so.6"]
)


def process() -> ctypes.CDLL:
    """The symbols that the whole process sees. Windows has no such scope, so there it is libc."""
    return ctypes.CDLL(_C_LIBRARIES[0] if sys.platform == "win32" else None)


def address_in(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return None if "\0" in name else ctypes.cast(library[name], ctypes.c_void_p).value
    except (AttributeError, UnicodeError):
        return None


@cache
def c_libraries() -> list[ctypes.CDLL]:
    found = []
    for name in _C_LIBRARIES:
        with suppress(OSError):  # musl's has another name.
            found.append(ctypes.CDLL(name))
    return found


def is_in_libc(name: str) -> bool:
    return any(address_in(library, name) for library in c_libraries())


def path_of(name: str) -> str:
    """The file that the loader opens for a bare name, if the system tells. To ask loads it."""
    with suppress(OSError, ValueError):
        if sys.platform == "linux":  # A handle is a `link_map`, whose second field is the path.
            fields = (ctypes.c_char_p * 2).from_address(ctypes.CDLL(name, os.RTLD_LAZY)._handle)
            return os.fsdecode(fields[1] or name)
    return name


def open_mode(path: str, names: Iterable[str]) -> int:
    """How to load a library so that its calls of its own functions, such as `names`, reach those.

    ELF's loader prefers the process's functions: a kernel's helper `@step` would be libc's. The
    remedy also bypasses a replaced `malloc`, so it is used only where it is needed.
    """
    if not hasattr(os, "RTLD_DEEPBIND"):
        return ctypes.RTLD_LOCAL
    own = {*names, *(name for name in elf.exports(path) if not name.startswith("_"))}
    scope = process()
    is_shadowed = own & _libc_symbols() or any(address_in(scope, name) for name in own)
    return os.RTLD_DEEPBIND if is_shadowed else ctypes.RTLD_LOCAL


@cache
def _libc_symbols() -> set[str]:
    """They include the obsolete ones, which the loader binds and `dlsym` does not find."""
    return elf.exports(file_at(address_in(process(), "abort") or 0), with_weak=True)


def file_at(address: int) -> str:
    """The path of the loaded file that holds `address`, or an empty one."""
    found = (ctypes.c_char_p * 4)()  # A `Dl_info` starts with the path.
    process().dladdr(ctypes.c_void_p(address), found)
    return os.fsdecode(found[0] or b"")


def open_with_symbols(
    head: bytes, paths: Sequence[str], symbols: Mapping[str, int], mode: int
) -> ctypes.CDLL:
    """Load ELF libraries whose undefined `symbols` have these addresses. `head` starts the first."""
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="rt-types-", suffix=".so") as file:
        file.write(elf.forwarding_object(head, list(map(os.fsencode, paths)), symbols))
        file.flush()
        return ctypes.CDLL(file.name, mode)


def link_flags(has_tasks: bool, has_globals: bool) -> list[str]:
    """Those of a shared library whose calls of its own functions stay inside it.

    The workers of tasks never end, so their code must stay loaded. The pool's variables may be those
    of another library, and a program may have moved an exported global into its own data.
    """
    if sys.platform in ("darwin", "win32"):
        return []
    binding = "-Wl,-Bsymbolic" + "-functions" * (has_tasks or has_globals)
    return [*["-pthread", "-Wl,-z,nodelete"] * has_tasks, binding]
