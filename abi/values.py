"""The storage of each MLIR type, as upstream's conversion to LLVM gives it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ComplexType, Float80Type, Float128Type, FunctionType, VectorType
from xdsl.ir import Attribute

from rt_types.abi.descriptor import ranked_storage, unranked_storage
from rt_types.abi.packing.specs import MemRefSpec, Spec, TokenSpec, VectorSpec
from rt_types.abi.storage import (
    Array,
    Scalar,
    Storage,
    Struct,
    integer,
    leaves,
    number,
    padded,
    pointer,
)
from rt_types.abi.targets import Target
from rt_types.elements import find_element
from rt_types.errors import AbiError
from rt_types.types import KernelContextType
from rt_types.types.conversions import unconverted
from rt_types.types.handles import AsyncHandleType, AsyncValueType, StatusType
from rt_types.types.layouts import (
    LayoutAttr,
    implied_view,
    placement_of,
    symbolic_sizes,
    why_unsupported,
)
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType, descriptor_view, element_of
from rt_types.types.tensors import AnyTensorType, memref_type_of

_MAX_FIELDS = 1 << 14
AGGREGATES = ("llvm.array", "llvm.packed_struct", "llvm.struct")
# The numbers that upstream gives to the named address spaces whose pointers may have another size.
_SPACES = {
    "#gpu.address_space<workgroup>": 3,
    "#gpu.address_space<private>": 5,
    "#amdgpu.address_space<fat_raw_buffer>": 7,
    "#amdgpu.address_space<buffer_rsrc>": 8,
    "#amdgpu.address_space<fat_structured_buffer>": 9,
    "#nvvm.memory_space<tensor>": 6,
}
_POINTERS = AsyncHandleType | KernelContextType | FunctionType


def storage_of(type: Attribute, target: Target) -> Storage:
    """How a value of `type` is held. Raises `AbiError`, with a remedy, if it cannot be."""
    if isinstance(type, AnyMemRefType):
        return _memref(type, target)
    if isinstance(type, _POINTERS) or type.name == "llvm.ptr":
        return pointer(target, address_space(type))
    if isinstance(type, StatusType):
        return integer(1, target)
    if isinstance(type, ComplexType):
        part = storage_of(type.element_type, target)
        return Struct((("real", part), ("imag", part)))
    if type.name in AGGREGATES:
        return _aggregate(type, target)
    if isinstance(type, VectorType):
        return _vector(type, target)
    if _is_sparse(type):
        raise no_abi(type, "a sparse tensor is several buffers", "run upstream's sparsifier first")
    if isinstance(type, AnyTensorType):
        remedy = f"ask about {mlir_text(as_memref(type))}, as which a function takes and returns it"
        raise no_abi(type, "a tensor is a value without a place in memory", remedy)
    if isinstance(type, builtin.TupleType):
        raise no_abi(type, "inside another type, a tuple cannot stand for its members", "split it")
    return _scalar(type, target)[0]


def address_space(type: Attribute) -> int:
    """That of a memref or a pointer. It is 0 for any other type, and for a space without a number."""
    space = getattr(type, "memory_space", None) or getattr(type, "addr_space", None)
    if space is None or isinstance(space, builtin.NoneAttr):
        return 0
    space = space.value if isinstance(space, builtin.IntegerAttr) else space
    return space.data if isinstance(space, builtin.IntAttr) else _SPACES.get(str(space), 0)


@lru_cache(maxsize=1024)
def spec_of(type: Attribute, target: Target) -> Spec | None:
    """What a call needs to know of `type`. None if it has no Python values."""
    is_shaped, space = isinstance(type, AnyMemRefType | VectorType), address_space(type)
    # A token has no content, so it is treated as a boolean that says that its task has ended.
    names = {"async.token": "i1", "llvm.ptr": f"ui{target.pointer_bits(space)}"}
    name = names.get(type.name) or str(getattr(type, "element_type", type) if is_shaped else type)
    if (element := find_element(name, target.index_bits)) is None:
        return None
    try:
        head = mlir_text(type), element, storage_of(type, target)
    except AbiError:
        return None
    if is_shaped and not element.dtypes:
        return None
    if isinstance(type, VectorType):  # Lanes of other widths are packed without regard to bytes.
        has_array = element.bits in (1, 8 * element.size_bytes)
        return VectorSpec(*head, type.get_shape()) if has_array else None
    if not isinstance(type, builtin.MemRefType):
        kind = TokenSpec if type.name == "async.token" else Spec
        return MemRefSpec(*head, None, space=space) if is_shaped else kind(*head)
    if isinstance(type.layout, builtin.NoneAttr):
        return MemRefSpec(*head, descriptor_view(type), is_row_major=True, space=space)
    layout = type.layout.data if isinstance(type.layout, LayoutAttr) else None
    formulas = implied_view(type, symbolic_sizes(type))
    return MemRefSpec(
        *head, descriptor_view(type), False, formulas, placement_of(type), layout, space
    )


def as_memref(type: Attribute) -> Attribute:
    """The memref that holds a tensor. Any other type stays as it is."""
    if isinstance(type, AnyTensorType) and not _is_sparse(type):
        return memref_type_of(type)
    if isinstance(type, AsyncValueType):
        return AsyncValueType(as_memref(type.value_type))  # type: ignore[arg-type]
    if isinstance(type, builtin.TupleType):
        return builtin.TupleType(builtin.ArrayAttr(map(as_memref, type.types)))  # type: ignore[arg-type]
    return type


def on_memrefs(signature: FunctionType) -> FunctionType:
    return FunctionType.from_lists(
        list(map(as_memref, signature.inputs)), list(map(as_memref, signature.outputs))
    )


def _is_sparse(type: Attribute) -> bool:
    return isinstance(type, builtin.TensorType) and str(type.encoding).startswith("#sparse_tensor")


def no_abi(type: Attribute, reason: str, remedy: str) -> AbiError:
    return AbiError(f"{mlir_text(type)} has no ABI: {reason}\nnote: {remedy}")


def _scalar(type: Attribute, target: Target) -> tuple[Scalar, int]:
    """A number's storage, and how many of its bits count."""
    element = element_of(type, target.index_bits)
    if isinstance(type, Float80Type | Float128Type):  # They have an ABI, but no kernel runs them.
        align_bytes = target.f80_align_bytes if isinstance(type, Float80Type) else 16
        return padded(type.name, type.bitwidth, align_bytes), type.bitwidth
    if element is None:
        raise unconverted(type)
    if element.is_integer or element.bits <= 8:  # LLVM has no float that small.
        return integer(element.bits, target), element.bits
    return number(element.name, element.bits, target), element.bits


def _vector(type: VectorType, target: Target) -> Storage:
    """The last dimension is a machine vector, and those before it are arrays."""
    if type.get_num_scalable_dims():
        raise no_abi(type, "its size depends on the CPU", "use a vector of fixed size")
    if type.element_type.name == "llvm.ptr":
        space = address_space(type.element_type)
        lane, bits = pointer(target, space), target.pointer_bits(space)
    else:
        lane, bits = _scalar(type.element_type, target)
    *outer, lanes = type.get_shape() or (1,)
    text, bits = f"vector<{lanes}x{lane.type}>", lanes * bits
    return _repeated(type, padded(text, bits, target.vector_align_bytes(bits)), outer)


def _aggregate(type: Any, target: Target) -> Storage:
    if type.name == "llvm.array":
        return _repeated(type, storage_of(type.type, target), [type.size.data])
    members = ((f"member{i}", storage_of(member, target)) for i, member in enumerate(type.types))
    return Struct(tuple(members), is_packed=type.name != "llvm.struct")


def _repeated(type: Attribute, storage: Storage, counts: Sequence[int]) -> Storage:
    """Nested arrays of `storage`. The ABI lists each scalar in them, so they have a limit."""
    if not 0 <= math.prod(counts) * len(leaves(storage)) <= _MAX_FIELDS:
        raise no_abi(type, f"a value has at most {_MAX_FIELDS} fields or rows", "use a memref")
    for count in reversed(counts):
        storage = Array(storage, count)
    return storage


def _memref(type: AnyMemRefType, target: Target) -> Storage:
    if isinstance(type, builtin.UnrankedMemRefType):
        return unranked_storage(target)
    view = descriptor_view(type)
    if view is None:
        remedy = (
            "use strided<[...]>, #rt.layout<...>, or a map of each dimension's floordiv and mod"
        )
        raise no_abi(type, why_unsupported(type), remedy)
    limit = 1 << target.index_bits - 1
    for stated in (view.offset, *view.sizes, *view.strides):
        if isinstance(stated, int) and not -limit <= stated < limit:
            remedy = "use index_bits=64" if target.index_bits < 64 else "use a smaller shape"
            reason = f"its descriptor holds {stated}, which needs over {target.index_bits} bits"
            raise no_abi(type, reason, remedy)
    return ranked_storage(view.rank, target, address_space(type))
