"""Opening shared libraries, with the helpers that those built by upstream MLIR expect."""

import ctypes
import os
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

from rt_types.abi.targets import Target
from rt_types.errors import ArgumentError, CompileError
from rt_types.runtime.libraries import elf

LibraryPath: TypeAlias = str | os.PathLike[str]


_files_seen: dict[Path, list[tuple[int, int]]] = {}


def address_in(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return None if "\0" in name else ctypes.cast(library[name], ctypes.c_void_p).value
    except (AttributeError, UnicodeError):
        return None


class Library:
    """It stays loaded until the process ends, since an array may view one of its globals."""

    def __init__(
        self, path: LibraryPath, target: Target, names: Collection[str], needed: Sequence["Library"]
    ) -> None:
        """`names` are the functions that will be asked for."""
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f"expected the path of a shared library, got {type(path).__name__}")
        self.name = os.fspath(path)
        self.location, head = _locate(self.name)
        # Its `_mlir_ciface_select` would call libc's `select`, unless its own symbols come first.
        is_shadowed = any(address_in(ctypes.CDLL(None), name) for name in names)
        mode = getattr(os, "RTLD_DEEPBIND", 0) if is_shadowed else ctypes.RTLD_LOCAL
        try:
            try:
                self._handle = ctypes.CDLL(self.location, mode)
            except OSError as error:
                if "undefined symbol" not in str(error) or not elf.is_elf64(head):
                    raise
                self._handle = _open_with_helpers(head, [self, *needed], target, mode)
        except (OSError, ValueError) as error:
            reason = str(error).removeprefix(f"{self.location}: ")
            is_unbound = "undefined symbol" in reason
            remedy = (
                "give the library that defines it in shared_libs"
                if is_unbound
                else "give the path of a shared library for this machine"
            )
            raise CompileError(f"cannot load {self.name}: {reason}\nnote: {remedy}") from None

    def address(self, name: str) -> int | None:
        """The loader also searches what a library needs, but libc's `select` is not its kernel."""
        found = address_in(self._handle, name)
        is_inherited = any(found == address_in(system, name) for system in _system_libraries())
        return None if is_inherited and self._handle._handle not in _system_handles() else found


def open_libraries(
    paths: Iterable[LibraryPath], target: Target, names: Collection[str] = ()
) -> list[Library]:
    if isinstance(paths, str | os.PathLike):
        raise ArgumentError(f"shared_libs is a list of paths\nnote: write [{os.fspath(paths)!r}]")
    opened: list[Library] = []
    for path in paths:
        opened.append(Library(path, target, names, opened))
    return opened


@cache
def _system_libraries() -> list[ctypes.CDLL]:
    found = []
    for name in "libc.so.6", "libm.so.6":
        try:
            found.append(ctypes.CDLL(name))
        except OSError:
            continue
    return found


def _system_handles() -> list[int]:
    return [library._handle for library in _system_libraries()]


def _locate(name: str) -> tuple[str, bytes]:
    """What to ask the loader for, and the head of the file. A bare name may be on its search path."""
    path = Path(name).absolute()
    try:
        with path.open("rb") as file:
            head, status = file.read(64), os.fstat(file.fileno())
    except (OSError, ValueError) as error:
        if name and os.sep not in name and isinstance(error, FileNotFoundError):
            return name, b""
        reason = getattr(error, "strerror", error)
        raise CompileError(f"cannot load {name}: {reason}\nnote: check the path") from None
    if elf.is_elf64(head) and status.st_size < elf.expected_size(head):
        raise CompileError(f"cannot load {name}: the file is cut short\nnote: build it again")
    # The loader would answer a path that it has seen with the old code, even after a rebuild. So
    # each new file at one path gets a new spelling of it.
    files, identity = _files_seen.setdefault(path, []), (status.st_dev, status.st_ino)
    if identity not in files:
        files.append(identity)
    return f"{path.parent}{'/.' * (files.index(identity) + 1)}/{path.name}", head


def _open_with_helpers(
    head: bytes, libraries: Sequence[Library], target: Target, mode: int
) -> ctypes.CDLL:
    import tempfile

    from rt_types.runtime.libraries import upstream_helpers

    helpers = upstream_helpers.addresses(target)
    needed = [os.fsencode(library.location) for library in libraries]
    with tempfile.NamedTemporaryFile(prefix="rt-types-", suffix=".so") as file:
        file.write(elf.forwarding_object(head, needed, helpers))
        file.flush()
        return ctypes.CDLL(file.name, mode)
