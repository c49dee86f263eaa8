"""The answers to ABI queries. All are frozen, hashable and comparable; names carry units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from xdsl.ir import Attribute

from rt_types.notebook import table
from rt_types.types.printer import mlir_text

_Record = TypeVar("_Record")
_AS_WRITTEN: Any = None


def _shown(record: "ArgumentAbi | ResultAbi") -> str:
    """A dataclass's repr, with the text of the type in place of xDSL's tree of attributes."""
    values = {name: getattr(record, name) for name in record.__slots__}
    values |= {name: mlir_text(values[name]) for name in ("type", "abi_type")}
    if record.abi_type == record.type and not record.members:
        del values["abi_type"], values["members"]
    return f"{type(record).__name__}({', '.join(f'{k}={v!r}' for k, v in values.items())})"


def _growing(record: type[_Record]) -> type[_Record]:
    """Lets a pickle lack the last fields, as one of an earlier release does."""
    record.__setstate__ = lambda self, state: self.__init__(*state)  # type: ignore[attr-defined]
    return record


def _default_abi_type(record: "ArgumentAbi | ResultAbi") -> None:
    if record.abi_type is _AS_WRITTEN:
        object.__setattr__(record, "abi_type", record.type)


@_growing
@dataclass(frozen=True, slots=True)
class Slot:
    """One parameter of the native function. `type` is MLIR's text for it, or `ptr`."""

    name: str
    type: str
    size_bytes: int
    align_bytes: int = field(default=0, compare=False)
    offset_bytes: int | None = field(default=None, compare=False)
    """In the parameter buffer, if the function is a GPU kernel."""


@dataclass(frozen=True, slots=True)
class Field:
    """One scalar in a descriptor or a result, at its offset from the start of that."""

    name: str
    type: str
    offset_bytes: int
    size_bytes: int


@_growing
@dataclass(frozen=True, slots=True)
class ArgumentAbi:
    """The slots that one argument takes. `fields` is the descriptor that a slot points to."""

    type: Attribute
    slots: tuple[Slot, ...]
    fields: tuple[Field, ...] = ()
    descriptor_size_bytes: int = 0
    abi_type: Attribute = field(default=_AS_WRITTEN, compare=False)
    """What `type` becomes by conversion."""
    members: "tuple[ArgumentAbi, ...]" = ()
    """If that is a tuple, the arguments that it stands for."""

    def __post_init__(self) -> None:
        _default_abi_type(self)

    @property
    def num_slots(self) -> int:
        return len(self.slots)

    def __repr__(self) -> str:
        return _shown(self)

    def _repr_html_(self) -> str:
        return _slot_table(_label(self), [(_label(self), self.slots)]) + _descriptor_table(self)


@_growing
@dataclass(frozen=True, slots=True)
class ResultAbi:
    """The offset and the layout of one result in the result frame."""

    type: Attribute
    offset_bytes: int
    size_bytes: int
    align_bytes: int
    fields: tuple[Field, ...]
    abi_type: Attribute = field(default=_AS_WRITTEN, compare=False)
    members: "tuple[ResultAbi, ...]" = ()

    def __post_init__(self) -> None:
        _default_abi_type(self)

    def __repr__(self) -> str:
        return _shown(self)

    def _repr_html_(self) -> str:
        caption = f"{_label(self)}, aligned to {self.align_bytes}"
        return _struct_table(caption, [(_label(self), 0, self.fields)], self.size_bytes)


@_growing
@dataclass(frozen=True, slots=True)
class FunctionAbi:
    """A whole call. `leading_slots` come first and `trailing_slots` last, and belong to no argument."""

    convention: str
    target: str
    index_bits: int
    leading_slots: tuple[Slot, ...]
    arguments: tuple[ArgumentAbi, ...]
    results: tuple[ResultAbi, ...]
    result_size_bytes: int
    result_align_bytes: int
    trailing_slots: tuple[Slot, ...] = ()

    @property
    def slots(self) -> tuple[Slot, ...]:
        """Every parameter of the native function, in order."""
        given = (slot for argument in self.arguments for slot in argument.slots)
        return (*self.leading_slots, *given, *self.trailing_slots)

    @property
    def num_slots(self) -> int:
        return len(self.slots)

    def _repr_html_(self) -> str:
        machine = f"{self.target}, with a {self.index_bits}-bit index"
        arguments = [(f"{i}: {_label(a)}", a.slots) for i, a in enumerate(self.arguments)]
        results = [
            (f"{i}: {_label(r)}", r.offset_bytes, r.fields) for i, r in enumerate(self.results)
        ]
        caption = f"Arguments under {self.convention} on {machine}"
        slots = _slot_table(
            caption, [("", self.leading_slots), *arguments, ("", self.trailing_slots)]
        )
        descriptors = dict.fromkeys(map(_descriptor_table, self.arguments))
        caption = f"Results, aligned to {self.result_align_bytes}"
        frame = _struct_table(caption, results, self.result_size_bytes)
        return "".join([slots, *descriptors, frame])


def _label(record: ArgumentAbi | ResultAbi) -> str:
    return " as ".join(dict.fromkeys(map(mlir_text, (record.type, record.abi_type))))


def _descriptor_table(abi: ArgumentAbi) -> str:
    if abi.members:
        return "".join(map(_descriptor_table, abi.members))
    members = [(_label(abi), 0, abi.fields)]
    return _struct_table("A descriptor", members, abi.descriptor_size_bytes) if abi.fields else ""


def _slot_table(caption: str, groups: Sequence[tuple[str, Sequence[Slot]]]) -> str:
    cells = [
        ("" if i else label, slot.name, slot.type, slot.size_bytes)
        for label, slots in groups
        for i, slot in enumerate(slots)
    ]
    return table(
        f"{caption}: {len(cells)} slot{'s' * (len(cells) != 1)}",
        ("slot", "argument", "field", "type", "bytes"),
        [(number, *row) for number, row in enumerate(cells)],
    )


def _struct_table(
    caption: str, members: Sequence[tuple[str, int, Sequence[Field]]], size: int
) -> str:
    rows = [
        (start + f.offset_bytes, "" if i else label, f.name, f.type, f.size_bytes)
        for label, start, fields in members
        for i, f in enumerate(fields)
    ]
    used = [(row[0], row[-1]) for row in rows]
    rows += [(start, "", "(padding)", "", length) for start, length in holes(used, size)]
    columns = ("offset", "value", "field", "type", "bytes")
    return table(f"{caption}: {size} byte{'s' * (size != 1)}", columns, sorted(rows))


def holes(used: Sequence[tuple[int, int]], size_bytes: int) -> list[tuple[int, int]]:
    """The offset and size of each gap between spans that are in order, and after the last."""
    found, end = [], 0
    for start, size in (*used, (size_bytes, 0)):
        if start > end:
            found.append((end, start - end))
        end = start + size
    return found
