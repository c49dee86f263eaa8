"""The disk cache of artifacts and object code.

An entry is one file, which holds a checksum and then a pickle. It is written under another name and
then renamed, so processes share the folder without locks. No fault of the disk is an error: the
code is compiled again.
"""

import os
import pickle
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numpy as np

from rt_types.digests import DIGEST_BYTES, digest_of
from rt_types.lazy import FIRST_IMPORT_TIME
from rt_types.locking import LOCK, once

MAX_BYTES = 512 << 20
MAX_ENTRIES = 4096

_T = TypeVar("_T")
_ENTRY = re.compile(r"[0-9a-f]{64}\.rt(\.[0-9a-f]+)?")
"""With the second suffix it is being written, or its writer has died."""
_TRIMS_TO_FILL = 64
"""A process trims the folder at its first write, and after it has filled this fraction of it."""

_is_wanted = True
_filled_since_trim = 1.0


def folder() -> Path:
    """Raises `OSError` if there is no home or working directory for it to be in."""
    if given := os.environ.get("RT_TYPES_CACHE_DIR"):
        return Path(os.path.expanduser(given)).absolute()
    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # Without a home, older versions give a path that starts with ~.
        if (default := user_cache_path("rt-types", appauthor=False)).is_absolute():
            return default
    raise OSError("the cache has no folder, since the user has no home: set RT_TYPES_CACHE_DIR")


def why_unused() -> str | None:
    """Why the cache is neither read nor written, if that is so."""
    if os.environ.get("RT_TYPES_CACHE", "").lower() in ("0", "false", "no", "off"):
        return "RT_TYPES_CACHE turns it off"
    if not (__file__.endswith(".py") and os.path.isfile(__file__)):
        return "rt-types runs from an archive or from bytecode, so no key can cover its source"
    try:
        path = folder()
    except OSError as error:
        return str(error)
    with suppress(OSError):
        if not _is_private(path.stat()):
            return "other users can write to its folder, and it holds machine code"
    return None


@contextmanager
def compiling(use_cache: bool) -> Iterator[None]:
    """Take `LOCK`. Without `use_cache`, nothing that is compiled meanwhile touches the disk."""
    global _is_wanted
    with LOCK:
        before, _is_wanted = _is_wanted, _is_wanted and use_cache
        try:
            yield
        finally:
            _is_wanted = before


def key_of(*parts: object) -> str:
    """A digest of plain values."""
    return digest_of([ascii(parts).encode()]).hex()


def fetch(key: str, make: Callable[[], _T], is_valid: Callable[[_T], bool] = bool) -> _T:
    """The value that is stored under `key`, or else the one that `make` gives, which is stored."""
    with LOCK:
        if not _is_wanted or why_unused():
            return make()
        path = folder() / f"{key_of(_fingerprint(), key)}.rt"
        if (data := _read(path)) is not None:
            found: _T = pickle.loads(data)
            if is_valid(found):
                return found
        value = make()
        parts: list[Any] = []  # A large array is handed over as it is.
        pickle.dump(value, SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
        _write(path, parts)
        return value


def entries() -> list[tuple[Path, os.stat_result]]:
    """The latest used first. Any other file in the folder is not ours."""
    found = []
    with suppress(OSError):
        for entry in os.scandir(folder()):
            with suppress(OSError):  # Another process may have removed it.
                if _ENTRY.fullmatch(entry.name):
                    found.append((Path(entry), entry.stat()))
    return sorted(found, key=lambda pair: -pair[1].st_mtime_ns)


def _is_private(status: os.stat_result) -> bool:
    """Windows has no such modes, and keeps the user's cache folder private by itself."""
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not is_shared)


def _checksum(path: Path, parts: Sequence[bytes]) -> bytes:
    return digest_of([path.name.encode(), *parts])


def _read(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        if _is_private(status := os.fstat(file.fileno())) and status.st_size <= MAX_BYTES:
            checksum, data = file.read(DIGEST_BYTES), file.read()
            with suppress(OSError):
                os.utime(path)
            return data if checksum == _checksum(path, [data]) else None
    return None


def _write(path: Path, parts: Sequence[bytes]) -> None:
    global _filled_since_trim
    size_bytes = sum(memoryview(part).nbytes for part in parts)
    if size_bytes > MAX_BYTES // 4 or _is_source_edited():
        return
    partial = path.with_suffix(f".rt.{os.urandom(8).hex()}")
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with open(
                partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)
            ) as file:
                file.writelines([_checksum(path, parts), *parts])
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    _filled_since_trim += max(size_bytes / MAX_BYTES, 1 / MAX_ENTRIES)
    if _filled_since_trim >= 1 / _TRIMS_TO_FILL:
        _filled_since_trim, size_bytes = 0, 0
        for count, (entry, status) in enumerate(entries(), 1):
            size_bytes += status.st_size
            if count > MAX_ENTRIES or size_bytes > MAX_BYTES:
                with suppress(OSError):
                    entry.unlink()


@once
def _fingerprint() -> str:
    """All that shapes the code, besides its source and options.

    Our own files are read whole, since an editable install changes them under one version.
    """
    digest = digest_of(map(_content, _sources()))
    installed = [(str(home), _version_at(home)) for home in map(_home_of, ("xdsl", "ml_dtypes"))]
    cpu = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    llvmlite = sys.modules["llvmlite"].__version__, llvm.llvm_version_info
    python = sys.version, object.__basicsize__
    return key_of(digest, installed, cpu, llvmlite, np.__version__, python)


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _version_at(home: Path) -> Sequence[object]:
    """The name of a package's metadata, or in an editable install the times of its files.

    To import the package, or importlib.metadata, would take longer than the rest of a hit.
    """
    names = sorted(path.name for path in home.parent.glob(f"{home.name}-*"))
    return names or sorted((str(path), path.lstat().st_mtime_ns) for path in home.rglob("*.py"))


def _sources() -> Iterator[str]:
    for package in "rt_types", "rt_types.abi", "rt_types.dialects":
        for parent, folders, names in os.walk(_home_of(package)):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            modules = (name for name in names if name.endswith(".py") and name[0] != ".")
            yield from (os.path.join(parent, name) for name in sorted(modules))


def _is_source_edited() -> bool:
    """Whether our files may no longer be the code that this process runs.

    An upgrade that keeps the files' old modification times still changes their `st_ctime`.
    """
    with suppress(OSError):
        times = [t for s in map(os.stat, _sources()) for t in (s.st_mtime, s.st_ctime)]
        now = time.time()
        return any(FIRST_IMPORT_TIME < changed <= now for changed in times)
    return True


def _home_of(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent
