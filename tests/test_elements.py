import numpy as np
import pytest
import upstream

from rt_types.elements import ELEMENTS, find_element


@pytest.mark.parametrize("element", ELEMENTS.values(), ids=ELEMENTS)
def test_size_and_alignment_are_numpys(element):
    for dtype in element.dtypes:
        assert (dtype.itemsize, dtype.alignment) == (element.size_bytes, element.align_bytes)


def test_size_and_alignment_are_gccs():
    rows = [
        e for e in ELEMENTS.values() if e.c_type not in (None, "__bf16")
    ]  # gcc has it from 13 on.
    lines = [
        f'_Static_assert(sizeof({e.c_type}) == {e.size_bytes} && _Alignof({e.c_type}) == {e.align_bytes}, "");'
        for e in rows
    ]
    assert len(lines) > 15
    upstream.run(
        "gcc",
        "-fsyntax-only",
        "-xc",
        "-",
        text="\n".join(["#include <stdbool.h>", "#include <stdint.h>", *lines]),
    )


@pytest.mark.parametrize(
    ("name", "xla", "dtype"),
    [("i1", "pred", "bool"), ("i8", "s8", "int8"), ("si16", "s16", "int16"), ("ui32", "u32", "uint32"),
     ("index", "s64", "int64"), ("bf16", "bf16", "bfloat16"), ("f8E4M3FN", "f8e4m3fn", "float8_e4m3fn"),
     ("complex<f64>", "c128", "complex128")],
)  # fmt: skip
def test_names(name, xla, dtype):
    assert (find_element(name).xla_name, find_element(name).dtypes[0].name) == (xla, dtype)


def test_signless_integers_take_both_readings():
    assert find_element("i8").dtypes == (np.int8, np.uint8)
    assert find_element("i8").integer_range == range(-128, 256)
    assert find_element("si8").integer_range == range(-128, 128)
