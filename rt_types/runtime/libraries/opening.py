"""Opening shared libraries, with the helpers that those built by upstream MLIR expect."""

import ctypes
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from rt_types.abi.targets import Target
from rt_types.errors import ArgumentError, CompileError
from rt_types.native.system import elf, host
from rt_types.native.system.host import address_in
from rt_types.runtime.jit import support

LibraryPath: TypeAlias = str | os.PathLike[str]


_files_seen: dict[Path, list[tuple[int, int]]] = {}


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
        mode = host.open_mode(self.location, names)
        try:
            try:
                self._handle = ctypes.CDLL(self.location, mode)
            except OSError as error:
                if "undefined symbol" not in str(error) or not elf.is_elf64(head):
                    raise
                paths = [library.location for library in (self, *needed)]
                helpers = support.upstream_helpers(target)
                self._handle = host.open_with_symbols(head, paths, helpers, mode)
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
        if self._handle._handle in (libc._handle for libc in host.c_libraries()):
            return found
        is_libcs = any(found == address_in(libc, name) for libc in host.c_libraries())
        return None if is_libcs else found


def open_libraries(
    paths: Iterable[LibraryPath], target: Target, names: Collection[str] = ()
) -> list[Library]:
    if isinstance(paths, str | os.PathLike):
        raise ArgumentError(f"shared_libs is a list of paths\nnote: write [{os.fspath(paths)!r}]")
    opened: list[Library] = []
    for path in paths:
        opened.append(Library(path, target, names, opened))
    return opened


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
