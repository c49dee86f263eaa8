"""Arrays in files: as NumPy saves them, or as the raw bytes that a device holds."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from rt_types.abi.packing import stored
from rt_types.abi.packing.stored import NDArray
from rt_types.cli import npy, options
from rt_types.errors import ArgumentError
from rt_types.files import bytes_left, read_into, refuse_overwriting, replacing
from rt_types.layout.xla.shapes import Shape, as_shape
from rt_types.layout.xla.values import Layout
from rt_types.runtime.buffers import Buffer, empty_buffer
from rt_types.runtime.relayout import is_shape_text, relayout, target_shape

_EXAMPLE = "'f32[3,5]{1,0:T(2,2)}'"
_NPY_MAGIC = b"\x93NUMPY"


def convert(file: str, output: Path, source: str | None, target: str | None) -> None:
    """`source` and `target` are the texts of --from and --to."""
    refuse_overwriting(output, [file])
    if target is None and not _is_npy(output.name):
        raise ArgumentError(
            f"{output} gets raw bytes, which need a layout\n"
            f"note: give one as in --to {_EXAMPLE}, or name the output .npy"
        )
    value = _read_npy(file, source, target) if _is_npy(file) else _read_raw(file, source, target)
    shape = _output_shape(value, target)
    if _is_npy(output.name):
        npy.save(output, _plain(value, shape))
        return
    buffer = relayout(value, shape)
    with replacing(output) as temporary:
        temporary.write_bytes(buffer.storage.data)


def _is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


def _output_shape(value: NDArray | Buffer, target: str | None) -> Shape:
    return target_shape(value, Layout.row_major(len(value.shape)) if target is None else target)


def _read_npy(file: str, source: str | None, target: str | None) -> NDArray:
    stated = [as_shape(text) for text in (source, target) if text and is_shape_text(text)]

    def check(array: NDArray) -> None:
        if not stated and array.dtype == np.dtype(f"V{array.itemsize}"):
            raise ArgumentError(
                f"{file} has elements of {array.itemsize} plain bytes, and does not name their type\n"
                "note: give a whole shape, as in --to 'bf16[8,300]{1,0:T(8,128)(2,1)}'"
            )
        if source is not None and target_shape(array, source).layout.tiles:
            raise ArgumentError(
                f"{file} states its own order, and cannot have the layout {source}\n"
                "note: --from describes raw bytes; the layout of the output is --to"
            )
        _output_shape(array, target)

    return npy.load(file, stored.element_in(stated[0]) if stated else None, check)


def _read_raw(file: str, source: str | None, target: str | None) -> Buffer:
    if source is None or not is_shape_text(source):
        raise ArgumentError(
            f"{file} is read as raw bytes, which need a whole shape\n"
            f"note: give one as in --from {_EXAMPLE}, or name a NumPy file .npy"
        )
    shape = as_shape(source)
    stored.element_in(shape)
    try:
        with nullcontext(options.standard_input()) if file == "-" else open(file, "rb") as stream:
            size_bytes = bytes_left(stream)
            if size_bytes not in (None, stored.geometry_of(shape).size_bytes):
                raise _wrong_size(file, shape, size_bytes, stream.read(len(_NPY_MAGIC)))
            buffer = empty_buffer(shape)
            _output_shape(buffer, target)
            size_bytes = read_into(buffer.storage.data, stream)
            head = buffer.storage[: min(size_bytes, len(_NPY_MAGIC))].tobytes()
            if size_bytes < shape.size_bytes:
                raise _wrong_size(file, shape, size_bytes, head)
            if stream.read(1):
                raise _wrong_size(file, shape, None, head)
            return buffer
    except OSError as error:
        raise ArgumentError(f"cannot read {file}: {error.strerror}") from None


def _wrong_size(file: str, shape: Shape, size_bytes: int | None, head: bytes) -> ArgumentError:
    """A stream that is too long has no size, since it may never end."""
    found = f"more than {shape.size_bytes}" if size_bytes is None else size_bytes
    return ArgumentError(
        f"{file} has {found} bytes, and {shape} takes {shape.size_bytes}\n"
        f"note: {_likely_cause(shape, size_bytes, head)}"
    )


def _likely_cause(shape: Shape, size_bytes: int | None, head: bytes) -> str:
    if head == _NPY_MAGIC:
        return "it is a NumPy file; name it .npy"
    layout = shape.layout
    untiled = layout.replace(tiles=(), tail_padding_alignment_in_elements=1)
    others = {
        "without its tiles and padding": untiled,
        "without E(n)": layout.replace(element_size_in_bits=0),
        "if packed": layout.replace(element_size_in_bits=stored.element_in(shape).bits),
    }
    for change, other in others.items():
        if (meant := Shape(shape.element_type, shape.dimensions, other)).size_bytes == size_bytes:
            return f"that is its size {change}, as {meant}"
    return (
        f"that is {shape.num_slots} slots of {shape.element_size_in_bits} bits, with "
        f"{shape.padding_bytes} bytes of padding; check the element type, the sizes and the tiles"
    )


def _plain(value: NDArray | Buffer, shape: Shape) -> NDArray:
    order, rows = shape.layout.minor_to_major, Layout.row_major(shape.rank).minor_to_major
    if stored.addressing(shape.layout, value.dtype.itemsize) or order not in (rows, rows[::-1]):
        raise ArgumentError(
            f"a .npy file is row-major or column-major, and cannot have the layout {shape.layout}\n"
            "note: leave --to out, or give the output another suffix to get raw bytes"
        )
    return np.asarray(relayout(value, shape))
