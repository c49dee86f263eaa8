"""The slots of arguments and the frame of results, under a convention and on a target."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from xdsl.dialects.builtin import FunctionType, TupleType
from xdsl.ir import Attribute

from rt_types.abi.conventions import Convention, find_convention
from rt_types.abi.records import ArgumentAbi, Field, FunctionAbi, ResultAbi, Slot
from rt_types.abi.storage import Array, Storage, Struct, align_up, leaves, pointer
from rt_types.abi.targets import Target
from rt_types.abi.values import address_space, no_abi, storage_of
from rt_types.errors import AbiError
from rt_types.types import KernelContextType
from rt_types.types.conversions import members
from rt_types.types.shaped import AnyMemRefType

_T = TypeVar("_T")


def abi_under(convention: Convention, signature: FunctionType, target: Target) -> FunctionAbi:
    inputs, outputs = signature.inputs.data, signature.outputs.data
    arguments = _each("argument", lambda type: argument_under(convention, type, target), inputs)
    groups = _each("result", lambda type: _result_storage(convention, type, target), outputs)
    results = [storage for group in groups for storage in group]
    frame = convention.frame(results)
    placed = iter(zip(results, frame.offsets_bytes.values(), strict=True))
    leading = convention.leading_slots(members(inputs)[:1] == [KernelContextType()], results)
    return FunctionAbi(
        convention=convention.name,
        target=target.triple,
        index_bits=target.index_bits,
        leading_slots=tuple(_slot(name, pointer(target)) for name in leading),
        arguments=arguments,
        results=tuple(_result(type, placed) for type in outputs),
        result_size_bytes=frame.size_bytes,
        result_align_bytes=frame.align_bytes,
        trailing_slots=tuple(_slot(n, pointer(target)) for n in convention.trailing_slots(results)),
    )


def as_written(abi: FunctionAbi, signature: FunctionType) -> FunctionAbi:
    """`abi` with the types that it had before their conversion."""
    arguments = zip(abi.arguments, signature.inputs, strict=True)
    results = zip(abi.results, signature.outputs, strict=True)
    return replace(
        abi,
        arguments=tuple(replace(argument, type=type) for argument, type in arguments),
        results=tuple(replace(result, type=type) for result, type in results),
    )


def is_kernel(abi: FunctionAbi, target: Target) -> bool:
    """Whether a bare signature is taken for that of a GPU kernel."""
    return target.is_gpu and not abi.results and find_convention(abi.convention).serves_kernels


def with_offsets(abi: FunctionAbi, alignments: Mapping[int, int] = {}) -> FunctionAbi:
    """Place the slots in a parameter buffer, each at its alignment or that given for its argument."""
    end = 0

    def placed(slot: Slot, align_bytes: int = 0) -> Slot:
        nonlocal end
        align_bytes = align_bytes or slot.align_bytes
        end = align_up(end, align_bytes) + slot.size_bytes
        return replace(slot, align_bytes=align_bytes, offset_bytes=end - slot.size_bytes)

    def argument(abi: ArgumentAbi, align_bytes: int = 0) -> ArgumentAbi:
        if abi.members:
            return _tuple_argument(abi.type, abi.abi_type, tuple(map(argument, abi.members)))
        return replace(abi, slots=tuple(placed(slot, align_bytes) for slot in abi.slots))

    leading = tuple(map(placed, abi.leading_slots))
    arguments = tuple(argument(a, alignments.get(i, 0)) for i, a in enumerate(abi.arguments))
    trailing = tuple(map(placed, abi.trailing_slots))
    return replace(abi, leading_slots=leading, arguments=arguments, trailing_slots=trailing)


def storage_under(
    convention: Convention, type: Attribute, target: Target, is_result: bool = False
) -> Storage:
    """How `convention` holds a value of `type`. Raises `AbiError` if it refuses the type."""
    if is_result and isinstance(type, KernelContextType):
        reason = "it cannot be a result, since it ends with the call"
        raise no_abi(type, reason, "take it as an argument instead")
    storage = storage_of(type, target)
    if refusal := convention.refusal(type, storage, is_result):
        raise no_abi(type, *refusal)
    is_bare = isinstance(type, AnyMemRefType) and not convention.has_descriptors
    return pointer(target, address_space(type)) if is_bare else storage


def each_type(change: Callable[[Attribute], Attribute], signature: FunctionType) -> FunctionType:
    """The signature of the changed types. An `AbiError` tells which one it is about."""
    inputs, outputs = signature.inputs.data, signature.outputs.data
    return FunctionType.from_lists(
        _each("argument", change, inputs), _each("result", change, outputs)
    )


def _each(
    role: str, query: Callable[[Attribute], _T], types: Sequence[Attribute]
) -> tuple[_T, ...]:
    answers = []
    for position, type in enumerate(types):
        try:
            answers.append(query(type))
        except AbiError as error:
            raise error.__class__(f"{role} {position}: {error}") from error.__cause__
    return tuple(answers)


def argument_under(convention: Convention, type: Attribute, target: Target) -> ArgumentAbi:
    if isinstance(type, TupleType):
        parts = tuple(argument_under(convention, member, target) for member in members([type]))
        return _tuple_argument(type, type, parts)
    storage = storage_under(convention, type, target)
    if not isinstance(type, AnyMemRefType):
        name = "context" if isinstance(type, KernelContextType) else "value"
        return ArgumentAbi(type, (_slot(name, storage),))
    if convention.passes_descriptors_by_pointer:
        slot = _slot("descriptor", pointer(target))
        return ArgumentAbi(type, (slot,), _fields(storage), storage.size_bytes)
    slots = (_slot(leaf.name or "aligned", leaf.scalar) for leaf in leaves(storage))
    return ArgumentAbi(type, tuple(slots))


def _tuple_argument(
    type: Attribute, converted: Attribute, parts: tuple[ArgumentAbi, ...]
) -> ArgumentAbi:
    slots = (replace(s, name=f"member{i}.{s.name}") for i, p in enumerate(parts) for s in p.slots)
    return ArgumentAbi(type, tuple(slots), abi_type=converted, members=parts)


def result_under(convention: Convention, type: Attribute, target: Target) -> ResultAbi:
    storages = _result_storage(convention, type, target)
    frame = convention.frame(storages)
    result = _result(type, iter(zip(storages, frame.offsets_bytes.values(), strict=True)))
    return replace(result, size_bytes=frame.size_bytes) if result.members else result


def _result_storage(convention: Convention, type: Attribute, target: Target) -> list[Storage]:
    return [storage_under(convention, each, target, is_result=True) for each in members([type])]


def _result(type: Attribute, placed: Iterator[tuple[Storage, int]]) -> ResultAbi:
    """It takes the next storage and offset, or for a tuple those of each member."""
    if not isinstance(type, TupleType):
        storage, offset = next(placed)
        return ResultAbi(type, offset, storage.size_bytes, storage.align_bytes, _fields(storage))
    if not (parts := tuple(_result(member, placed) for member in members([type]))):
        return ResultAbi(type, 0, 0, 1, ())
    start, end = parts[0].offset_bytes, parts[-1].offset_bytes + parts[-1].size_bytes
    fields = tuple(
        Field(
            f"member{i}.{f.name}", f.type, part.offset_bytes - start + f.offset_bytes, f.size_bytes
        )
        for i, part in enumerate(parts)
        for f in part.fields
    )
    align_bytes = max(part.align_bytes for part in parts)
    return ResultAbi(type, start, end - start, align_bytes, fields, members=parts)


def _fields(storage: Storage) -> tuple[Field, ...]:
    return tuple(
        Field(leaf.name or "value", leaf.scalar.type, leaf.offset_bytes, leaf.scalar.size_bytes)
        for leaf in leaves(storage)
    )


def _slot(name: str, storage: Storage) -> Slot:
    return Slot(name, _text(storage), storage.size_bytes, storage.align_bytes)


def _text(storage: Storage) -> str:
    if isinstance(storage, Array):
        return f"array<{storage.count} x {_text(storage.element)}>"
    if isinstance(storage, Struct):
        listed = ", ".join(_text(member) for _, member in storage.members)
        return f"struct<{'packed ' * storage.is_packed}({listed})>"
    return storage.type
