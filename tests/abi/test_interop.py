"""Random signatures, called across the ABI in three pairings. Every field has a value of its own.

Each function writes all the fields that it received into a log, and returns some of its arguments.
"""

import itertools
import random
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
import upstream
from kernels import same

import rt_types as rt
from rt_types.abi.targets import find_target

LOG = "memref<99xf64>"
SCALARS = [
    "i1",
    "i8",
    "i16",
    "i24",
    "i32",
    "i64",
    "index",
    "f16",
    "f32",
    "f64",
    "complex<f32>",
    "complex<f64>",
]
ELEMENTS = {"i8": ("int8_t", np.int8), "f32": ("float", np.float32), "f64": ("double", np.float64)}


@dataclass
class Argument:
    type: str
    numbers: list  # A scalar's parts, or a memref's offset, sizes and strides.
    element: str | None = None

    @property
    def rank(self):
        return len(self.numbers) // 2

    @property
    def ranked(self):
        return f"memref<{'?x' * self.rank}{self.element}, strided<[{', '.join('?' * self.rank)}], offset: ?>>"


def random_function(rng, scalars=SCALARS):
    numbers, arguments = itertools.count(2), []
    for _ in range(rng.randint(0, 9)):
        if rng.random() < 0.6:
            type = rng.choice(scalars)
            parts = (
                [rng.randint(0, 1)]
                if type == "i1"
                else [-next(numbers) for _ in range(1 + ("complex" in type))]
            )
            arguments.append(Argument(type, parts))
        else:
            argument = Argument(
                "",
                [next(numbers) for _ in range(1 + 2 * rng.randint(0, 3))],
                rng.choice(list(ELEMENTS)),
            )
            argument.type = (
                f"memref<*x{argument.element}>" if rng.random() < 0.25 else argument.ranked
            )
            arguments.append(argument)
    return arguments, rng.sample(
        range(len(arguments)), min(len(arguments), rng.choice([0, 1, 1, 2, 4]))
    )


def kernel(name, arguments, returned):
    lines, logged = [], []
    for i, a in enumerate(arguments):
        if a.element:
            lines.append(f"%r{i} = memref.cast %a{i} : {a.type} to {a.ranked}")
            lines.append(
                f"%m{i}:{2 + 2 * a.rank} = memref.extract_strided_metadata %r{i} : {a.ranked} -> memref<{a.element}>{', index' * len(a.numbers)}"
            )
            logged += [(f"%m{i}#{k + 1}", "index") for k in range(len(a.numbers))]
        elif "complex" in a.type:  # Its parts are read back through memory.
            part, size = a.type[8:-1], int(a.type[9:-1]) // 4
            lines += [f"%b{i} = memref.alloca() {{alignment = 8}} : memref<{size}xi8>", f"%z{i} = memref.view %b{i}[%c0][] : memref<{size}xi8> to memref<{a.type}>",
                      f"%p{i} = memref.view %b{i}[%c0][] : memref<{size}xi8> to memref<2x{part}>", f"memref.store %a{i}, %z{i}[] : memref<{a.type}>",
                      *(f"%p{i}_{k} = memref.load %p{i}[%c{k}] : memref<2x{part}>" for k in range(2))]  # fmt: skip
            logged += [(f"%p{i}_{k}", part) for k in range(2)]
        else:
            logged.append((f"%a{i}", a.type))
    for k, (value, type) in enumerate(logged):
        if type == "index":
            lines.append(f"%i{k} = arith.index_cast {value} : index to i64")
            value, type = f"%i{k}", "i64"
        if type != "f64":
            lines.append(
                f"%v{k} = arith.{'uitofp' if type == 'i1' else 'sitofp' if type[0] == 'i' else 'extf'} {value} : {type} to f64"
            )
            value = f"%v{k}"
        lines.append(f"memref.store {value}, %log[%c{k}] : {LOG}")
    types = ", ".join(arguments[i].type for i in returned)
    head = ", ".join([*(f"%a{i}: {a.type}" for i, a in enumerate(arguments)), f"%log: {LOG}"])
    constants = [f"%c{k} = arith.constant {k} : index" for k in range(len(logged) + 2)]
    last = f"return {', '.join(f'%a{i}' for i in returned)} : {types}" if returned else "return"
    return "\n".join([f"func.func @{name}({head}) -> ({types}) {{", *constants, *lines, last, "}"])


def c_result(a, suffix):
    if a.element:
        return (
            f"rt_{'unranked_memref' if '*' in a.type else f'memref_{a.rank}d_{a.element}'}{suffix}"
        )
    if "complex" in a.type:
        return f"rt_complex_{a.type[8:-1]}"
    index = "int32_t" if suffix else "int64_t"
    others = {"i1": "bool", "i24": "uint32_t", "index": index, "f16": "rt_f16"}
    return others.get(a.type) or ELEMENTS.get(a.type, [f"int{a.type[1:]}_t"])[0]


def c_calls(name, arguments, returned, suffix, is_status=False):
    """C that calls both symbols, where it can, or the one of `status`, and asserts every field."""
    lines, plain, wrapped = ["{"], [], []
    for i, a in enumerate(arguments):
        if not a.element:
            plain += map(str, a.numbers)
            wrapped += map(str, a.numbers)
            continue
        c_type, (offset, *axes) = ELEMENTS[a.element][0], a.numbers
        pointers = [f"({c_type} *){0x1000 * (2 * i + k + 1)}" for k in range(2)]
        if is_status:  # It copies the memrefs that it returns.
            pointers = [f"({c_type} *)(heap + {2 * i + k})" for k in range(2)]
        arrays = [
            f"{{{', '.join(map(str, part))}}}" for part in (axes[: a.rank], axes[a.rank :]) if part
        ]
        lines.append(
            f"rt_memref_{a.rank}d_{a.element}{suffix} m{i} = {{{', '.join([*pointers, str(offset), *arrays])}}};"
        )
        lines.append(f"rt_unranked_memref{suffix} u{i} = {{{a.rank}, &m{i}}}; (void)u{i};")
        plain += [str(a.rank), f"&m{i}"] if "*" in a.type else [*pointers, *map(str, a.numbers)]
        wrapped.append(f"&u{i}" if "*" in a.type else f"&m{i}")
    logged = [
        f"assert(journal[{k}] == {n}); journal[{k}] = 0.5;"
        for k, n in enumerate(n for a in arguments for n in a.numbers)
    ]

    def check(i, result):
        a = arguments[i]
        if "*" in a.type:
            inner = f"((rt_memref_{a.rank}d_{a.element}{suffix} *){result}.descriptor)"
            return f"assert({result}.rank == {a.rank}); {fields(i, f'(*{inner})')} free({result}.descriptor);"
        if "complex" in a.type:
            return f"assert({result}.real == {a.numbers[0]} && {result}.imag == {a.numbers[1]});"
        mask = {"i1": 1, "i24": 0xFFFFFF}.get(a.type)
        return (
            fields(i, result)
            if a.element
            else f"assert(({result} & {mask}) == {a.numbers[0] & mask});"
            if mask
            else f"assert({result} == {a.numbers[0]});"
        )

    def copied(i, result):
        rank = arguments[i].rank
        theirs, ours = (
            f"{m}.aligned[{m}.offset{''.join(f' + ({m}.sizes[{k}] - 1) * {m}.strides[{k}]' for k in range(rank))}]"
            for m in (result, f"m{i}")
        )
        sizes = "".join(f" && {result}.sizes[{k}] == m{i}.sizes[{k}]" for k in range(rank))
        return (
            f"assert(!memcmp(&{theirs}, &{ours}, sizeof {ours}){sizes}); free({result}.allocated);"
        )

    def fields(i, result):
        if is_status:
            return copied(i, result)
        names = [
            "allocated",
            "aligned",
            "offset",
            *(f"{part}[{k}]" for part in ("sizes", "strides") for k in range(arguments[i].rank)),
        ]
        return " ".join(f"assert({result}.{field} == m{i}.{field});" for field in names)

    first = arguments[returned[0]] if returned else None
    wrapped.append("&log")
    if is_status:
        lines += [f"{c_result(arguments[i], suffix)} r{k};" for k, i in enumerate(returned)]
        passed = [*wrapped, *(f"&r{k}" for k in range(len(returned))), "NULL"]
        lines += [f"assert(!{name}({', '.join(passed)}));", *logged]
        lines += [check(i, f"r{k}") for k, i in enumerate(returned)]
    elif len(returned) > 1 or (first and (first.element or "complex" in first.type)):
        lines += [
            f"{c_result(first, suffix) if len(returned) == 1 else f'rt_result_{name}'} r;",
            f"_mlir_ciface_{name}({', '.join(['&r', *wrapped])});",
            *logged,
        ]
        lines += [
            check(i, "r" if len(returned) == 1 else f"r.result{k}") for k, i in enumerate(returned)
        ]
    else:
        for call in (
            f"_mlir_ciface_{name}({', '.join(wrapped)})",
            f"{name}({', '.join([*plain, 'journal, journal, 0, 99, 1'])})",
        ):
            lines += [check(returned[0], call) if returned else f"{call};", *logged]
    return "\n".join([*lines, "}"])


@pytest.fixture(scope="module", params=[64, 32])
def built(request, tmp_path_factory):
    rng, folder = random.Random(request.param), tmp_path_factory.mktemp("random")
    functions = {f"f{i}": random_function(rng) for i in range(24)}
    source = "\n".join(kernel(name, *function) for name, function in functions.items())
    (folder / "k.mlir").write_text(source)
    upstream.build(source, folder / "upstream.so", wrappers=True, index_bits=request.param)
    return functions, folder, request.param


@pytest.mark.parametrize("library", ["ours.so", "upstream.so"])
def test_c_through_our_header(built, library, command):
    functions, folder, bits = built
    for words in [("header", "-o", "k.h")] + [("build", "-o", folder / library)] * (
        library == "ours.so"
    ):
        assert command(*words, folder / "k.mlir", "--index-bits", bits).output == ""
    suffix = "_index32" * (bits == 32)
    calls = "\n".join(c_calls(name, *function, suffix) for name, function in functions.items())
    program = f"""#include <assert.h>\n#include <stdlib.h>\n#include "k.h"
    int main(void) {{ double journal[99]; rt_memref_1d_f64{suffix} log = {{journal, journal, 0, {{99}}, {{1}}}};\n{calls}\n}}"""
    upstream.run(
        "gcc",
        "-std=c11",
        "-Wall",
        "-Werror",
        "-I.",
        "-o",
        "program",
        "-xc",
        "-",
        "-xnone",
        folder / library,
        text=program,
    )
    done = subprocess.run(["./program"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("bits", [64, 32])
@pytest.mark.parametrize("architecture", upstream.CROSS)
def test_c_on_other_architectures(architecture, bits, command):
    upstream.cross_tools(architecture)
    rng, c = random.Random(f"{architecture} {bits}"), find_target(architecture).c
    lacking = ["f16"] * (not c.passes_16_bit_floats) + SCALARS[-2:] * (not c.splits_complex)
    scalars, suffix = [type for type in SCALARS if type not in lacking], "_index32" * (bits == 32)
    calls = []
    for library, flags in ("plain", []), ("safe", ["--convention", "status"]):
        functions = {f"f{i}": random_function(rng, scalars) for i in range(8)}
        if flags and bits == 32:  # To return a memref takes the copier, which is slow to compile.
            for arguments, returned in functions.values():
                returned[:] = [i for i in returned if not arguments[i].element]
        source = "\n".join(kernel(name, *function) for name, function in functions.items())
        flags += ["--target", architecture, "--index-bits", bits, "--prefix", "safe_" * bool(flags)]
        for verb, output in ("header", f"{library}.h"), ("build", f"{library}.a"):
            assert command(verb, "-", "-o", output, *flags, input=source).output == ""
        is_status = library == "safe"
        for name, function in functions.items():
            calls.append(c_calls("safe_" * is_status + name, *function, suffix, is_status))
    body = "\n".join(calls)
    program = f"""#include <assert.h>\n#include <stdlib.h>\n#include <string.h>\n#include "plain.h"\n#include "safe.h"
    static double heap[1 << 16];
    int main(void) {{ double journal[99]; rt_memref_1d_f64{suffix} log = {{journal, journal, 0, {{99}}, {{1}}}};
    for (int i = 0; i < 1 << 16; i++) heap[i] = i / 7.0;\n{body}\n}}"""
    upstream.run_cross(architecture, program, "plain.a", "safe.a")


@pytest.mark.parametrize("convention", ["unrolled", "c-interface"])
def test_load_into_upstreams_library(built, convention):
    functions, folder, bits = built
    library = rt.load(
        folder / "upstream.so",
        folder / "k.mlir",
        convention=convention,
        index_bits=bits,
        on_mismatch="error",
    )
    for name, (arguments, returned) in functions.items():
        values, expected, log = [], [], np.zeros(99)
        for a in arguments:
            if a.element:
                sizes, strides, dtype = (
                    a.numbers[1 : 1 + a.rank],
                    a.numbers[1 + a.rank :],
                    np.dtype(ELEMENTS[a.element][1]),
                )
                values.append(
                    np.ndarray(
                        sizes,
                        dtype,
                        np.zeros(10_000, dtype),
                        0,
                        [dtype.itemsize * n for n in strides],
                    )
                )
            else:
                values.append(complex(*a.numbers) if "complex" in a.type else a.numbers[0])
            expected += (
                [0, *a.numbers[1:]] if a.element else a.numbers
            )  # The array is the view, at offset 0.
        results = library[name](*values, log)
        same(log[: len(expected)], expected)
        for i, result in zip(
            returned, [results] if len(returned) == 1 else results or (), strict=True
        ):
            assert getattr(result, "__array_interface__", result) == getattr(
                values[i], "__array_interface__", values[i]
            )
