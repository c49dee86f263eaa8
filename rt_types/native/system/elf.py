"""64-bit ELF files: reading their symbols, and writing a shared object without a linker."""

import mmap
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress

_HEADER, _SEGMENT, _SYMBOL, _ENTRY = map(
    struct.Struct, ("<16sHHIQQQIHHHHHH", "<IIQQQQQQ", "<IBBHQQ", "<qQ")
)
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SHARED_OBJECT = 3
_SYMBOL_TABLE, _DYNAMIC_SYMBOLS, _SOURCE_FILE = 2, 11, 0x04
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_READ_WRITE = 6
_GLOBAL_FUNCTION, _ABSOLUTE = 0x12, 0xFFF1
_NEEDED, _HASH, _STRINGS, _SYMBOLS, _STRINGS_SIZE, _SYMBOL_SIZE = 1, 4, 5, 6, 10, 11


def is_elf64(head: bytes) -> bool:
    return head.startswith(b"\x7fELF\x02\x01") and len(head) >= _HEADER.size


def expected_size(head: bytes) -> int:
    """How long a file has to be at least. The loader would crash on one that was cut short."""
    *_, sections_at, _, _, _, _, section_size, sections, _ = _HEADER.unpack_from(head)
    return int(sections_at + section_size * sections)


def exports(path: str, with_weak: bool = False) -> set[str]:
    """A symbol's binding is in the high bits of its kind: 1 is global, and 2 is weak."""
    return _symbols(path, _DYNAMIC_SYMBOLS, range(0x10, 0x30 if with_weak else 0x20))


def source_files(path: str) -> set[str]:
    """A stripped file names none."""
    return _symbols(path, _SYMBOL_TABLE, [_SOURCE_FILE])


def _symbols(path: str, table_type: int, kinds: Sequence[int]) -> set[str]:
    """The defined ones of some kinds. Any other file has none."""
    with suppress(OSError, ValueError, IndexError, struct.error), open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        *_, sections_at, _, _, _, _, size_bytes, count, _ = _HEADER.unpack_from(data)
        count *= is_elf64(data[: _HEADER.size])
        sections = [_SECTION.unpack_from(data, sections_at + i * size_bytes) for i in range(count)]
        starts = [
            sections[link][4] + name
            for _, type, _, _, at, length, link, *_ in sections
            if type == table_type
            for name, info, _, section, *_ in _SYMBOL.iter_unpack(data[at : at + length])
            if info in kinds and section
        ]
        return {data[at : data.find(b"\0", at)].decode(errors="replace") for at in starts}
    return set()


def forwarding_object(model: bytes, needed: Sequence[bytes], symbols: Mapping[str, int]) -> bytes:
    """An object without code, for the machine of `model`, which is the head of another.

    A library's undefined symbols can be bound only by the dynamic loader, which knows nothing of a
    JIT. This object defines them as absolute addresses, and needs the library, which alone sees them.
    """
    identity, _, machine, _, _, _, _, flags, *_ = _HEADER.unpack_from(model)
    strings = bytearray(b"\0")

    def string(text: bytes) -> int:
        strings.extend(text + b"\0")
        return len(strings) - len(text) - 1

    table = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(string(name.encode()), _GLOBAL_FUNCTION, 0, _ABSOLUTE, address, 0)
        for name, address in symbols.items()
    )
    # The hash table has one bucket, whose chain runs from the last symbol down to the first.
    count = len(symbols) + 1
    hashes = struct.pack(f"<{count + 4}I", 1, count, count - 1, 0, *range(count - 1), 0)
    entries = [(_NEEDED, string(path)) for path in needed]

    dynamic_at, dynamic_size = _HEADER.size + 3 * _SEGMENT.size, (len(entries) + 6) * _ENTRY.size
    table_at = dynamic_at + dynamic_size
    hashes_at = table_at + len(table)
    strings_at = hashes_at + len(hashes)
    size = strings_at + len(strings)
    entries += [(_HASH, hashes_at), (_SYMBOLS, table_at), (_SYMBOL_SIZE, _SYMBOL.size)]
    entries += [(_STRINGS, strings_at), (_STRINGS_SIZE, len(strings)), (0, 0)]
    sizes = (_HEADER.size, _SEGMENT.size, 3, 0, 0, 0)
    return b"".join(
        [
            _HEADER.pack(identity, _SHARED_OBJECT, machine, 1, 0, _HEADER.size, 0, flags, *sizes),
            _SEGMENT.pack(_LOAD, _READ_WRITE, 0, 0, 0, size, size, 1 << 16),
            _SEGMENT.pack(_DYNAMIC, _READ_WRITE, *[dynamic_at] * 3, dynamic_size, dynamic_size, 8),
            _SEGMENT.pack(_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
            *(_ENTRY.pack(*entry) for entry in entries),
            table,
            hashes,
            strings,
        ]
    )
