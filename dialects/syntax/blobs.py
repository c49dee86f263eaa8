"""Cutting long hex literals out of MLIR text as it is read, so that only their bytes are kept.

`...` stands in the text for each such *blob*. That of a resource follows the digits of its alignment.
"""

import re
from binascii import a2b_hex
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import TypeAlias

from rt_types.errors import ParseError

MAX_SOURCE_BYTES = 64 << 20
"""For the text without its blobs."""
MAX_BLOB_BYTES = 2 << 30
"""For all the blobs of a text."""
MIN_BLOB_BYTES = 256
ELLIPSIS = "..."

Bytes: TypeAlias = bytes | memoryview
Blobs: TypeAlias = tuple[tuple[int, Bytes], ...]
"""Each with the offset of its ellipsis, in order."""

_CHUNK_CHARACTERS = 1 << 18
_DIGIT = "[0-9a-fA-F]"
_START = re.compile(
    rf'(?:dense<\s{{0,256}}+"0x|:\s{{0,256}}+"0x{_DIGIT}{{8}})(?={_DIGIT}{{{2 * MIN_BLOB_BYTES}}})'
)
_LONGEST_START = 512 + 2 * MIN_BLOB_BYTES


def chunks_of(text: str) -> Iterator[str]:
    return (text[at : at + _CHUNK_CHARACTERS] for at in range(0, len(text), _CHUNK_CHARACTERS))


def check_blob_bytes(size_bytes: int, name: str) -> None:
    if size_bytes > MAX_BLOB_BYTES:
        raise ParseError(
            f"the constants of {name} are over the limit of {MAX_BLOB_BYTES >> 30} GiB\n"
            "note: bind arrays to dense_resource names with resources=, or pass them as arguments"
        )


class BlobCutter:
    """It holds about one chunk of the text at a time, besides what it keeps."""

    def __init__(self, chunks: Iterable[str], name: str) -> None:
        self._chunks, self._name = filter(None, chunks), name
        self._window, self._at = "", 0
        self._kept: list[str] = []
        self._length = self._blob_bytes = 0

    @property
    def line(self) -> int:
        """The number of the line at which the next chunk starts."""
        return 1 + sum(part.count("\n") for part in (*self._kept, self._window[self._at :]))

    def cut(self) -> tuple[str, Blobs]:
        blobs = []
        while self._refill():
            while start := _START.search(self._window, self._at):
                self._keep(start.end())
                blobs.append((self._length, self._decode()))
                self._kept.append(ELLIPSIS)
                self._length += len(ELLIPSIS)
            self._keep(max(self._at, len(self._window) - _LONGEST_START))
        self._keep(len(self._window))
        return "".join(self._kept), tuple(blobs)

    def _refill(self) -> bool:
        more = next(self._chunks, "")
        self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)

    def _keep(self, end: int) -> None:
        self._kept.append(self._window[self._at : end])
        self._length, self._at = self._length + end - self._at, end
        if self._length > MAX_SOURCE_BYTES:
            raise ParseError(
                f"{self._name} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB\n"
                'note: write large constants in hex, as dense<"0x..."> or as resources, '
                "whose pairs of digits do not count"
            )

    def _decode(self) -> bytes:
        """All the pairs of digits. Whatever follows them stays in the text, for the parser to judge."""
        blob = BytesIO()  # It grows in place, and gives its bytes up without a copy.
        while True:
            end = self._window.find('"', self._at)
            digits = self._window[self._at : None if end < 0 else end]
            try:
                data = a2b_hex(digits[: len(digits) & -2])
            except ValueError:
                end = len(digits) - len(digits.lstrip("0123456789abcdefABCDEF"))
                data = a2b_hex(digits[: end & -2])
            self._at += 2 * len(data)
            self._blob_bytes += blob.write(data)
            check_blob_bytes(self._blob_bytes, self._name)
            if end >= 0 or not self._refill():
                return blob.getvalue()
