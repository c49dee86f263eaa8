import dataclasses
import json
from pathlib import Path

import pytest
from kernels import refused
from xdsl.dialects import builtin

import rt_types as rt

UPSTREAM = json.loads((Path(__file__).parents[1] / "vectors/abi.json").read_text())


@pytest.mark.parametrize("rank", [0, 1, 2, 8, 64])
def test_a_ranked_memref(rank):
    memref = f"memref<{'?x' * rank}f32>"
    assert rt.argument_abi(memref).num_slots == 3 + 2 * rank
    assert rt.result_abi(rt.parse_type(memref)).size_bytes == 24 + 16 * rank


def test_slots_have_names():
    def names(type):
        return [slot.name for slot in rt.argument_abi(type).slots]

    assert names("memref<?x4xf32>") == [
        "allocated",
        "aligned",
        "offset",
        "sizes[0]",
        "sizes[1]",
        "strides[0]",
        "strides[1]",
    ]
    assert names("memref<*xf32>") == ["rank", "descriptor"]
    assert names("!rt.kernel_context") == ["context"]
    assert names("complex<f64>") == names("!async.token") == ["value"]


@pytest.mark.parametrize("type", ["!async.token", "!async.value<memref<?xf32>>"])
def test_an_async_result_is_a_pointer(type):
    assert rt.result_abi(type).size_bytes == 8


@pytest.mark.parametrize(
    ("query", "type", "remedy"),
    [
        (rt.argument_abi, "tensor<4xf32>", "memref<4xf32>"),
        (rt.result_abi, "tensor<*xf32>", "memref<*xf32>"),
        (rt.result_abi, "!rt.kernel_context", "argument"),
        (rt.argument_abi, "none", "no ABI"),
        (rt.argument_abi, "vector<[4]xf32>", "fixed size"),
        (rt.argument_abi, "none", "lower it"),
        (rt.function_abi, "memref<f32>", "argument_abi"),
    ],
)
def test_no_abi_says_what_to_do(query, type, remedy):
    with refused(rt.AbiError, type, "note:", remedy):
        query(type)


def test_an_error_names_the_argument():
    with refused(rt.AbiError, "argument 1", "tensor<f32>"):
        rt.function_abi("(f32, tensor<f32>) -> ()")


def test_a_type_built_in_python_is_checked():
    with refused(rt.ParseError, "strides"):
        rt.argument_abi(builtin.MemRefType(builtin.f32, [2, 2], builtin.StridedLayoutAttr([1])))


@pytest.mark.parametrize("row", UPSTREAM, ids=range(len(UPSTREAM)))
def test_signatures_agree_with_upstream(row):
    def query(convention):
        return rt.function_abi(
            row["signature"],
            convention=convention,
            target=row["target"],
            index_bits=row["index_bits"],
        )

    for abi, slots in (
        (query("unrolled"), "unrolled_slots"),
        (query("c-interface"), "c_interface_slots"),
    ):
        assert (abi.num_slots, abi.result_size_bytes) == (row[slots], row["result_size_bytes"])
        assert [result.offset_bytes for result in abi.results] == row["result_offsets_bytes"]
    if row["bare_ptr_slots"] is None:
        with refused(rt.AbiError, "static"):
            query("bare-ptr")
    else:
        assert query("bare-ptr").num_slots == row["bare_ptr_slots"]


def test_records_are_frozen_hashable_and_comparable():
    a, b, other = (rt.function_abi(f"(memref<?x{t}>) -> (i8, {t})") for t in ("f32", " f32", "f64"))
    assert len({a, b, other}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        a.results[0].offset_bytes = 1
