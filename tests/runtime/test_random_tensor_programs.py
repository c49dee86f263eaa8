"""Whole programs on tensors, under random constraints, against NumPy."""

import os

import allocations
import numpy as np
import pytest
from kernels import same
from tensor_programs import Program

import rt_types as rt


def check(seed):
    program = Program(seed)
    f = allocations.Counted(program.text, custom_calls=program.handlers, checked=seed % 3 == 0)
    for lies_right in True, False:
        inputs = program.inputs()
        given = [
            rt.relayout(x, layout) if layout and lies_right else x.copy()
            for x, layout in zip(inputs, program.takes, strict=True)
        ]
        returned = f(*given)
        results = returned if len(program.results) > 1 else [returned]
        for result, expected, layout in zip(
            results, program.expected(inputs), program.gives, strict=True
        ):
            same(np.asarray(result).astype(np.int64), expected)
            assert layout is None or lies_as(result, layout)
        for value, original in *zip(given, inputs, strict=True), *program.kept:
            same(np.asarray(value), original)
        # What a handler has seen is freed by Python, where nothing counts it.
        assert program.has_handlers or len(f.alive) <= len(results)


def lies_as(result, layout):
    if ":" in layout:
        return result.layout == rt.Layout.parse(layout)
    return result.transpose(rt.Layout.parse(layout).major_to_minor).flags.c_contiguous


@pytest.mark.parametrize("seed", range(int(os.environ.get("RT_TYPES_PROGRAMS", 16))))
def test_a_random_program(seed, monkeypatch):
    monkeypatch.setattr(allocations, "LEAST_BYTES", 0)
    check(seed)
