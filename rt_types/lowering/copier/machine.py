"""What the copier asks of the machine. `machine.ll` and `instructions.py` hold the code.

That of threads is in `support/threads.ll`. Addresses are ints. None of these runs as Python.
"""

from typing import Any, Protocol, TypeVar, cast

from rt_types.lowering.copier.records import Words

_Record = TypeVar("_Record")
PAGE_BYTES = 4096
"""The least that any system protects as a whole."""
LINE_BYTES = 64
LANE_BYTES = 16
PACKED_AT_ONCE = 64


class _Machine(Protocol):
    def new(self, record: type[_Record]) -> _Record:
        """A record on the stack, whose fields hold nothing yet."""

    def words(self, count: int) -> Words:
        """Likewise, for a constant count."""

    def after(self, start: Any, words: int) -> Any:
        """The address so many words after a record, an array or an address."""

    def length(self, record: type) -> int:
        """How many words a record has."""

    def allocate(self, size_bytes: int) -> Any: ...
    def release(self, memory: int) -> None: ...
    def index_at(self, indices: int, position: int) -> int: ...
    def load_byte(self, address: int) -> int: ...
    def store_byte(self, address: int, byte: int) -> None: ...
    def copy_bytes(self, target: int, source: int, count: int) -> None: ...
    def zero_bytes(self, target: int, count: int) -> None: ...
    def prefetch(self, address: int) -> None: ...
    def prefetch_to_write(self, address: int) -> None: ...
    def vector_bytes(self) -> int: ...
    def can_shuffle(self) -> bool: ...
    def call(self, function: Any, argument: int) -> None: ...
    def has_threads(self) -> bool: ...
    def thread_limit(self) -> int: ...
    def join_thread(self, thread: int) -> None: ...

    def start_thread(self, record: Any) -> int:
        """One that passes `record` to the function in its first word. If there is none, 0."""

    def store_bits(self, address: int, mask: int, bits: int) -> None:
        """Atomically, since another thread may be writing the rest of the byte."""

    def stream_line(self, target: int, source: int) -> None:
        """Write one whole cache line without reading it first."""

    def stream_seam(self, target: int, first: int, second: int, count: int) -> None:
        """Likewise, with `count` bytes of the line at `first`, and the others of that at `second`."""

    def stream_packed(self, bits: int, target: int, source: int, limit: int, mask: int) -> None:
        """Likewise, with what `pack` makes of the source for slots of 4 or 8 bits."""

    def finish_streaming(self) -> None: ...

    def transpose(
        self,
        chunk: int,
        width: int,
        is_even: bool,
        source: int,
        rows: Any,
        target: int,
        columns: Any,
    ) -> None:
        """Read 16 bytes at each of `width / chunk` rows, and write `width` at each column.

        `rows` and `columns` are tables of offsets, or if it `is_even` the steps between them.
        """

    def interleave(self, chunk: int, height: int, source: int, rows: Words, target: int) -> None:
        """Read one vector at each row, and write their chunks in turn."""

    def run_program(self, program: Words, vectors: int, sources: Words, targets: Words) -> None:
        """Make four periods at once. See `permuting.write_program`."""

    def pack(self, bits: int, target: int, source: int, limit: int, mask: int) -> None:
        """`PACKED_AT_ONCE` bytes into slots of 1, 2, 4 or 8 bits."""

    def unpack(self, bits: int, target: int, source: int) -> None:
        """The inverse."""


machine = cast(_Machine, None)
