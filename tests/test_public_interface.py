"""All that must keep working in later releases, beside the list in `public_interface.txt`.

To list an addition, run this file: `python tests/test_public_interface.py`. It never removes a line.
"""

import dataclasses
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import click
from click.testing import CliRunner

from rt_types.cli import main
from rt_types.lowering.passes import PASSES

LISTED = Path(__file__).with_name("public_interface.txt")
PACKAGES = "rt_types rt_types.abi rt_types.dialects rt_types.layout rt_types.types".split()
PROTOCOLS = "__array__ __dlpack__ __dlpack_device__ __getitem__ __iter__ __len__".split()
PROTOCOLS += ["_repr_html_", "_repr_svg_"]

TILED = "memref<3x5xf32, #rt.layout<{1,0:T(2,2)}>>"
FUNCTIONS = f"""
func.func private @f(i8, {TILED}, memref<*xf32>) -> (i8, {TILED})
func.func private @tuples(tuple<i8>, i8 {{llvm.signext}}) -> tuple<i8>
func.func private @without_abi(none)
llvm.func @variadic(i8, ...)
gpu.module @kernels {{ gpu.func @k(%a: i8) kernel {{ gpu.return }} }}"""
STATE = """
memref.global @g : memref<4xf32> = dense<1.0>
func.func @f(%x: memref<4xf32>) -> memref<4xf32> { return %x : memref<4xf32> }"""
TENSORS = """
func.func @f(%x: tensor<4x6xf32> {rt.layout = #rt.layout<{1,0}>}) -> (tensor<6x4xf32> {rt.layout = #rt.layout<{1,0}>}) {
  %empty = tensor.empty() : tensor<6x4xf32>
  %t = linalg.transpose ins(%x : tensor<4x6xf32>) outs(%empty : tensor<6x4xf32>) permutation = [1, 0]
  return %t : tensor<6x4xf32>
}"""
SHAPE = "f32[300,5]{1,0:T(8,128)}"
REPORTS = [
    (["abi", "-", "--convention", "c-interface", "--index-bits", "32"], FUNCTIONS),
    (["abi", TILED, "--convention", "c-interface", "--index-bits", "32"], None),
    (["abi", "-", "--convention", "status"], STATE),
    (["diff", str(LISTED.parent / "vectors" / "record1.mlir"), "-"], STATE),
    (["explain", "-"], TENSORS),
    (["layout", SHAPE, "--index", "1,2", "--offset", "3"], None),
    (["layout", f"({SHAPE}, token[])"], None),
    (["layout", "-"], f"%x = {SHAPE} parameter(0)"),
    (["layout", SHAPE, "{0,1}"], None),
    (["layout", str(LISTED.parent / "vectors" / "hbm.log")], None),
    (["layout", str(LISTED.parent / "vectors" / "copies.hlo")], None),
    (["layout", "-"], "Used 2M of 1M vmem while allocating on stack for %k = f32[] f()"),
    (["layout", "-"], f"expected {SHAPE}, got {{0,1}}; f7e9m9[1]{{0}}"),
]


def signature(function):
    """Without annotations, whose text differs between versions of Python."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature(
        [p.replace(annotation=p.empty) for p in parameters if p.name[0] != "_"]
    )


def is_ours(value):
    return getattr(value, "__module__", "").startswith("rt_types")


def members(path, kind):
    for base in filter(is_ours, kind.__mro__):
        for name in {*vars(base), *inspect.get_annotations(base)}:
            if not name.startswith("_") or name in PROTOCOLS:
                member = getattr(kind, name, None)
                yield f"{path}.{name}{signature(member) if inspect.isroutine(member) else ''}"


def names():
    described = set()
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            path, value = f"{package.__name__}.{name}", getattr(package, name)
            if not (callable(value) and is_ours(value)) or value in described:
                yield path
                continue
            described.add(value)
            if inspect.isclass(value) and issubclass(value, Exception):
                yield f"{path} is {', '.join(base.__name__ for base in value.__bases__)}"
                continue
            yield path if name == "Module" else f"{path}{signature(value)}"  # Only we make one.
            yield from members(path, value) if inspect.isclass(value) else ()


def passes():
    for name, kind in PASSES.items():
        yield f"pass {name}"
        for option in dataclasses.fields(kind.load()):
            yield f"pass {name} {option.name}={option.default!r}"


def flags():
    for name, command in {"": main, **main.commands}.items():
        head = f"rt-types {name}".strip()
        arguments = (p.name.upper() for p in command.params if isinstance(p, click.Argument))
        yield " ".join([head, *arguments])
        for option in (p for p in command.params if isinstance(p, click.Option)):
            for flag in *option.opts, *option.secondary_opts:
                yield f"{head} {flag}{'' if option.is_flag else ' VALUE'}"


def keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from keys(f"{path}.{key}", item)


def json_keys():
    for words, text in REPORTS:
        printed = CliRunner().invoke(main, [*words, "--json"], text, catch_exceptions=False)
        yield from keys(f"json {words[0]} ", json.loads(printed.stdout))


def interface():
    return {*names(), *passes(), *flags(), *json_keys()}


def extends(new, old):
    """Whether a signature only gains defaults, and parameters that have one and come last."""
    (name, _, now), (same, _, was) = (line.removesuffix(")").partition("(") for line in (new, old))
    now, was = (re.split(r", (?=[*\w]+(?:=|,|$))", text) for text in (now, was))
    is_kept = all(b in (a, f"{a}=None") for a, b in zip(was, now, strict=False))
    is_optional = all("=" in part or part == "*" for part in now[len(was) :])
    return name == same and len(now) >= len(was) and is_kept and is_optional


def test_nothing_comes_or_goes_by_accident():
    listed, found = set(LISTED.read_text().splitlines()), interface()
    listed -= {line for line in listed - found if any(extends(new, line) for new in found)}
    assert sorted(listed - found) == [], "these are public, and have gone or changed"
    assert sorted(found - listed) == [], "to make these public for ever, run this file"


if __name__ == "__main__":
    LISTED.write_text("\n".join(sorted({*LISTED.read_text().splitlines(), *interface()})) + "\n")
