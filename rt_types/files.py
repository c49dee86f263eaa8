"""Reading no more of a file than is needed, and writing one so that a failure loses nothing."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rt_types.errors import ArgumentError


def bytes_left(file: BinaryIO) -> int | None:
    """How many bytes are unread. A pipe or a device, which may be endless, cannot tell."""
    with suppress(OSError):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size:  # Those in /proc state none.
            return status.st_size - file.tell()
    return None


def read_into(memory: memoryview, file: BinaryIO) -> int:
    """Fill `memory` unless the file ends first, and return the count of bytes."""
    count = 0
    while count < len(memory) and (more := file.readinto(memory[count:])):  # type: ignore[attr-defined]
        count += more
    return count


def refuse_overwriting(path: Path, inputs: Iterable[str]) -> None:
    for name in inputs:
        with suppress(OSError):
            if os.path.exists(name) and path.samefile(name):
                raise ArgumentError(
                    f"writing {path} would overwrite the input {name}\nnote: write to another place"
                )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, whose file replaces `path` once it is complete.

    For a symbolic link, its target is replaced. A pipe or a device is written to instead.
    """
    try:
        target, is_stream = Path(os.path.realpath(path)), path.exists() and not path.is_file()
        if not is_stream:
            target.parent.mkdir(parents=True, exist_ok=True)
        near = None if is_stream else target.parent
        with tempfile.TemporaryDirectory(dir=near, prefix=".rt-types-") as folder:
            temporary = Path(folder, path.name)
            yield temporary
            if is_stream:
                with temporary.open("rb") as written, path.open("wb") as stream:
                    shutil.copyfileobj(written, stream)
            else:
                os.replace(temporary, target)
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
