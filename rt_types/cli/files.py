"""Writing files, so that a failure loses nothing."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rt_types.errors import ArgumentError


def refuse_overwriting(path: Path, inputs: Iterable[str]) -> None:
    for name in inputs:
        with suppress(OSError):
            if os.path.exists(name) and path.samefile(name):
                raise ArgumentError(
                    f"writing {path} would overwrite the input {name}\nnote: write to another place"
                )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, whose file takes the place of `path` once it is complete."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".rt-types-") as folder:
            temporary = Path(folder, path.name)
            yield temporary
            os.replace(temporary, path)
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
