"""Random chains of views and random scalar programs, beside NumPy and upstream MLIR."""

import random

import numpy as np
import pytest
import upstream
from kernels import counting, elementwise, same

import rt_types as rt

SHAPE = (6, 4, 8)


def type_of(sizes):
    return f"memref<{''.join(f'{n}x' for n in sizes)}f32, strided<[{', '.join('?' * len(sizes))}], offset: ?>>"


def random_view(rng, x, stated, k):
    """One more view of %v{k}: its MLIR, its model, and the sizes that its type states."""
    lines, kind = [], rng.choice(["subview", "subview", "transpose", "expand", "collapse"])

    def number(n, is_static):
        lines.append(f"%n{k}_{len(lines)} = arith.constant {n} : index")
        return str(n) if is_static else f"%n{k}_{len(lines) - 1}"

    axis = rng.randrange(x.ndim)
    merges = (
        axis + 1 < x.ndim
        and min(x.shape[axis : axis + 2]) > 1
        and x.strides[axis] == x.strides[axis + 1] * x.shape[axis + 1]
    )
    groups = str(
        [[a] for a in range(axis)]
        + [[axis, axis + 1]]
        + [[a] for a in range(axis + 2, x.ndim + (kind == "expand"))]
    )
    if kind == "expand" and x.ndim < 5 and x.shape[axis] % 2 == 0:
        x = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        sizes = [
            *stated[:axis],
            "?" if stated[axis] == "?" else x.shape[axis],
            2,
            *stated[axis + 1 :],
        ]
        op = f"expand_shape %v{k} {groups} output_shape [{', '.join(number(n, s != '?') for n, s in zip(x.shape, sizes, strict=True))}] : {{}} into {{}}"
    elif kind == "collapse" and merges:
        x = x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])
        sizes = [
            *stated[:axis],
            "?" if "?" in stated[axis : axis + 2] else x.shape[axis],
            *stated[axis + 2 :],
        ]
        op = f"collapse_shape %v{k} {groups} : {{}} into {{}}"
    elif kind == "transpose":
        order = rng.sample(range(x.ndim), x.ndim)
        x, sizes = x.transpose(order), [stated[a] for a in order]
        op = f"transpose %v{k} ({', '.join(f'd{a}' for a in range(x.ndim))}) -> ({', '.join(f'd{a}' for a in order)}) : {{}} to {{}}"
    else:
        starts, steps = (
            [rng.randrange(n) * rng.randint(0, 1) for n in x.shape],
            [rng.choice([1, 1, 1, 2, -1]) for _ in x.shape],
        )
        x = x[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
        sizes = [rng.choice([n, "?"]) for n in x.shape]
        lists = [
            [number(n, rng.random() < 0.5) for n in starts],
            [number(n, s != "?") for n, s in zip(x.shape, sizes, strict=True)],
            [number(n, False) for n in steps],
        ]
        op = f"subview %v{k}{' '.join('[' + ', '.join(items) + ']' for items in lists)} : {{}} to {{}}"
    return (
        "\n".join([*lines, f"%v{k + 1} = memref.{op.format(type_of(stated), type_of(sizes))}"]),
        x,
        sizes,
    )


@pytest.mark.parametrize("source", ["ours", "checked", "upstream"])
def test_chains_of_views(source, tmp_path):
    rng, x, functions, expected = random.Random(0), counting(*SHAPE), [], []
    for i in range(30):
        view, sizes, body = x, ["?"] * x.ndim, []
        for k in range(steps := rng.randint(1, 5)):
            text, view, sizes = random_view(rng, view, sizes, k)
            body.append(text)
        functions += [
            f"func.func @f{i}(%v0: {type_of('???')}) -> {type_of(sizes)} {{",
            *body,
            f"return %v{steps} : {type_of(sizes)} }}",
        ]
        expected.append(view)
    text = "\n".join(functions)
    module = (
        upstream.functions(text, tmp_path)
        if source == "upstream"
        else rt.compile(text, checked=source == "checked")
    )
    for i, view in enumerate(expected):
        same(module[f"f{i}"](x), view)
        assert module[f"f{i}"](x).ctypes.data == view.ctypes.data


STEPS = {
    "i32": [*(f"arith.{op} {{i}}, {{j}} : i32" for op in "addi subi muli andi ori xori maxsi minui".split()), "math.absi {i} : i32", "math.ctlz {i} : i32",
            "arith.select {c}, {i}, {j} : i32", "arith.extui {c} : i1 to i32", "arith.floordivsi {i}, %seven : i32", "arith.shrsi {i}, %seven : i32"],
    "f32": [*(f"arith.{op} {{x}}, {{y}} : f32" for op in "addf subf mulf divf remf maximumf minnumf".split()), "arith.sitofp {i} : i32 to f32",
            *(f"math.{op} {{x}} : f32" for op in "absf ceil round roundeven sqrt asinh".split()), "math.fma {x}, {y}, {x} : f32",
            "scf.if {c} -> f32 {{ scf.yield {x} : f32 }} else {{ %t = arith.negf {y} : f32  scf.yield %t : f32 }}"],
    "i1": ["arith.cmpi ult, {i}, {j} : i32", "arith.cmpf oge, {x}, {y} : f32", "arith.cmpf une, {x}, {y} : f32", "arith.trunci {i} : i32 to i1"],
}  # fmt: skip


def random_program(rng):
    values, lines = (
        {"i32": ["%a"], "f32": ["%b"], "i1": ["%c"]},
        ["%seven = arith.constant 7 : i32"],
    )
    for k, type in enumerate([*rng.choices(list(STEPS), k=12), *STEPS]):
        operands = {
            name: rng.choice(values[t][-3:])
            for name, t in zip("ijxyc", ["i32", "i32", "f32", "f32", "i1"], strict=True)
        }
        values[type].append(f"%s{k}" if k < 12 else f"%r{k - 12}")
        lines.append(f"{values[type][-1]} = {rng.choice(STEPS[type]).format(**operands)}")
    return "\n".join(lines)


@pytest.mark.parametrize("cpu", ["host", "generic"])
def test_scalar_programs(cpu, tmp_path):
    rng, data = random.Random(1), np.random.default_rng(1)
    text = "\n".join(
        elementwise(random_program(rng), list(STEPS), list(STEPS), f"f{i}") for i in range(12)
    )
    inputs = (
        data.integers(-50, 50, 99, np.int32),
        data.normal(0, 9, 99).astype(np.float32),
        data.random(99) < 0.5,
    )
    modules = rt.compile(text, cpu=cpu), upstream.functions(text, tmp_path)
    for name in modules[0]:
        outputs = [list(map(np.zeros_like, inputs)) for _ in modules]
        for module, arrays in zip(modules, outputs, strict=True):
            module[name](*inputs, *arrays)
        for ours, theirs in zip(*outputs, strict=True):
            same(ours, theirs)
