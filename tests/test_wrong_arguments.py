"""Whatever a public function is given, it returns or raises one of our errors."""

import inspect
from contextlib import suppress

import numpy as np
import pytest
from kernels import identity, refused

import rt_types as rt
from rt_types import abi, layout

SOURCE, SIGNATURE = identity("i32"), "(i32) -> i32"
ARRAY, TYPE, SHAPE = np.ones((2, 3), np.float32), "memref<2x3xf32>", "f32[2,3]{1,0}"
PACKED = abi.pack_memref(ARRAY, TYPE)
KERNEL = rt.compile(identity("tensor<2xf32>")).f

GOOD_CALLS = [
    (rt.Buffer, SHAPE),
    (rt.Buffer(SHAPE).__array__,),
    (rt.Buffer.from_storage, SHAPE, ARRAY),
    (rt.Layout, (1, 0)),
    (rt.Layout((1, 0)).equals, "{0,1}"),
    (rt.Layout.from_jax, None),
    (rt.Layout.from_proto, b""),
    (rt.Layout.from_strides, (2, 3), (3, 1)),
    (rt.Layout.parse, "{0}"),
    (rt.Layout.row_major, 2),
    (rt.Shape, "f32", (2, 3)),
    (rt.parse_shape(SHAPE).index, 1),
    (rt.parse_shape(SHAPE).offset, (1, 1)),
    (rt.Tile, (2,)),
    (rt.Tile.from_proto, b""),
    (rt.argument_abi, TYPE),
    (rt.as_dlpack, ARRAY),
    (rt.as_dlpack(ARRAY).__dlpack__,),
    (rt.as_jax, KERNEL),
    (rt.as_torch, KERNEL),
    (rt.bindings, SOURCE, "c"),
    (rt.build, SOURCE, "f.ll"),
    (rt.compile, SOURCE),
    (rt.format_type, TYPE),
    (rt.function_abi, SIGNATURE),
    (rt.jit, abs),
    (rt.load, "libc.so.6", "func.func private @abs(i32) -> i32"),
    (rt.parse_passes, "rt-lower"),
    (rt.parse_shape, SHAPE),
    (rt.parse_type, TYPE),
    (rt.relayout, ARRAY, "{0,1}"),
    (rt.result_abi, TYPE),
    (abi.Descriptor.from_slots, PACKED.slots),
    (abi.pack_arguments, SIGNATURE, [1]),
    (abi.pack_memref, ARRAY, TYPE),
    (abi.unpack_memref, PACKED.data, TYPE),
    (abi.view_memref, abi.unpack_memref(PACKED, TYPE), TYPE),
    (abi.xla_signature, SIGNATURE),
    (layout.OpaqueShape, "token"),
    (layout.TupleShape, [SHAPE]),
    (layout.add_offset, (0, 0), SHAPE, (1, 1)),
    (layout.bitcast_source_index, (0, 0), SHAPE, SHAPE),
    (layout.broadcast_source_index, (0, 0), SHAPE, SHAPE, (0, 1)),
    (layout.delinearize, 1, SHAPE),
    (layout.holds_element, 1, SHAPE),
    (layout.linearize, (0, 0), SHAPE),
    (layout.position_is_valid_on, SHAPE, SHAPE),
    (layout.reshape_is_bitcast, SHAPE, SHAPE),
    (layout.reshape_source_index, (0, 0), SHAPE, SHAPE),
    (layout.slice_source_index, (0, 0), SHAPE, SHAPE, (0, 0)),
    (layout.transpose_is_bitcast, SHAPE, SHAPE, (0, 1)),
    (layout.transpose_source_index, (0, 0), SHAPE, SHAPE, (0, 1)),
    (layout.view_as, ARRAY, SHAPE),
]
WRONG = [None, -1, 1.5, 2**70, "x", b"x", [], [None], ("x", "y"), {"x": []}, object(), int]
WRONG += [np.ones(2), np.ones((2, 2), int), np.array(1), [np.ones(2)] * 2]


def try_each_argument(function, *good):
    signature = inspect.signature(function)
    for name in signature.parameters:
        for wrong in WRONG:
            bound = signature.bind(*good)
            bound.arguments[name] = wrong
            with suppress(rt.Error):
                function(*bound.args, **bound.kwargs)


@pytest.mark.parametrize("call", GOOD_CALLS, ids=lambda call: call[0].__qualname__)
def test_no_other_exception_escapes(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try_each_argument(*call)


def test_no_other_exception_escapes_a_module():
    module = rt.compile(SOURCE)
    for method in module.__getitem__, module.abi, module.assembly, module.llvm_ir:
        try_each_argument(method, "f")


def test_every_public_function_is_tried():
    public = {getattr(package, name) for package in (rt, abi, layout) for name in package.__all__}
    assert set(filter(inspect.isfunction, public)) <= {call[0] for call in GOOD_CALLS}


def test_the_error_names_the_argument_and_both_sides():
    with refused(rt.ArgumentError, "'shared_libs' must be Iterable[str | PathLike[str]], got 3"):
        rt.compile(SOURCE, checked=1, shared_libs=3)
    with refused(rt.ArgumentError, "'checked' must be bool, got array([1., 1.])"):
        rt.compile(SOURCE, checked=np.ones(2))
    with refused(rt.ArgumentError, "'max_version' must be tuple[int, int] | None, got 1"):
        rt.Buffer(SHAPE).__dlpack__(max_version=1)
    with refused(rt.ArgumentError, "unexpected keyword argument 'device'"):
        rt.Buffer(SHAPE).__dlpack__(device=1)


def test_a_flag_is_anything_with_a_truth_value():
    source = """func.func @f(%x: i32) -> i32 {
      %y = arith.divsi %x, %x : i32
      return %y : i32
    }"""
    for flag in 1, np.True_, "yes":
        with refused(rt.KernelError, "zero"):
            rt.compile(source, checked=flag).f(0)


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: layout.linearize((a, b), SHAPE),
        lambda a, b: layout.delinearize(a, (4, b + 1)),
        lambda a, b: layout.holds_element(a, (4, b + 1)),
        lambda a, b: layout.add_offset((a, 0), SHAPE, (b, 0)),
        lambda a, b: layout.slice_source_index((a, 0), SHAPE, SHAPE, (b, 0)),
        lambda a, b: layout.reshape_source_index((a, b), (6,), SHAPE),
        lambda a, b: layout.bitcast_source_index(iter((a, b)), SHAPE, SHAPE),
    ],
)
def test_index_grids_that_do_not_broadcast(call):
    with refused(rt.ArgumentError, "do not broadcast", "(2,)", "(3,)", "np.ix_"):
        call(np.arange(2), np.arange(3))
