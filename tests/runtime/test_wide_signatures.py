"""Functions with many arguments and results: their code grows linearly, and they still work."""

import gc
import weakref

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, refused, same

import rt_types as rt
from rt_types.compiler import driver
from rt_types.compiler.entry import function as entry
from rt_types.compiler.llvm import codegen

TENSOR, MEMREF = "tensor<4xf32>", "memref<4xf32>"


def each(template, count, separator=", "):
    return separator.join(template.replace("#", str(i)) for i in range(count))


def function(arguments, body, type, count, name="f"):
    """It returns %v0, %v1 and so on."""
    types = each(type, count)
    return f"func.func @{name}({arguments}) -> ({types}) {{\n{body}\nreturn {each('%v#', count)} : {types}\n}}\n"


def negating(count):
    body = each(f"%v# = arith.negf %a# : {TENSOR}", count, "\n")
    return function(each(f"%a#: {TENSOR}", count), body, TENSOR, count)


def choosing(count):
    """Every result is the argument that %k chooses, and so may view any of them."""
    steps = [f"%s0 = arith.select %true, %a0, %a0 : {MEMREF}"]
    for i in range(1, count):
        steps += [
            f"%c{i} = arith.constant {i} : index",
            f"%is{i} = arith.cmpi eq, %k, %c{i} : index",
            f"%s{i} = arith.select %is{i}, %a{i}, %s{i - 1} : {MEMREF}",
        ]
    steps.append(each(f"%v# = memref.cast %s{count - 1} : {MEMREF} to {MEMREF}", count, "\n"))
    body = "\n".join(["%true = arith.constant true", *steps])
    return function(f"%k: index, {each(f'%a#: {MEMREF}', count)}", body, MEMREF, count)


def writing(count):
    """It zeroes the first element of each memref, and then returns that of each tensor."""
    body = "%i = arith.constant 0 : index\n%zero = arith.constant 0.0 : f32\n"
    body += each(f"memref.store %zero, %m#[%i] : {MEMREF}\n", count, "")
    body += each(f"%v# = tensor.extract %t#[%i] : {TENSOR}\n", count, "")
    return function(each(f"%t#: {TENSOR}, %m#: {MEMREF}", count), body, "f32", count)


@pytest.mark.parametrize("source", [negating, choosing, writing])
def test_the_ir_is_linear_in_the_signature(source, monkeypatch):
    class Measured(Exception):
        pass

    def measure(text, *libraries, glue, **options):
        raise Measured(len(text) + len(glue.text))

    def size(count):
        with pytest.raises(Measured) as caught:
            rt.compile(source(count))
        return caught.value.args[0]

    compiled(source(1))  # The support code is compiled once.
    monkeypatch.setattr(codegen, "object_file", measure)
    assert size(60) < 3.2 * size(20)


@pytest.fixture(params=["optimized", "unoptimized"])
def either_entry(request, monkeypatch):
    if request.param == "unoptimized":
        monkeypatch.setattr(entry, "_MAX_OPTIMIZED_VALUES", 0)


def test_many_results_keep_their_order(either_entry):
    arguments = [counting(4) + i for i in range(17)]
    for found, argument in zip(compiled(negating(17))(*arguments), arguments, strict=True):
        same(found, -argument)


def test_a_result_finds_its_owner_among_many_arguments(either_entry):
    f, arguments = compiled(choosing(6)), [np.full(4, i, np.float32) for i in range(6)]
    arguments[2].flags.writeable = False
    assert [f(k, *arguments)[-1].flags.writeable for k in range(4)] == [True, True, False, True]
    result, alive = f(3, *arguments)[0], [weakref.ref(argument) for argument in arguments]
    del arguments
    gc.collect()
    assert [i for i, reference in enumerate(alive) if reference() is not None] == [3]
    same(result, np.full(4, 3, np.float32))


def test_a_tensor_keeps_its_value_if_any_of_many_memrefs_overlaps_it(either_entry):
    f = compiled(writing(5))
    for tensor, memref in (0, 4), (4, 0), (2, 2):
        arguments = [np.full(4, i + 1, np.float32) for i in range(10)]
        arguments[2 * memref + 1] = arguments[2 * tensor]
        assert f(*arguments) == (1, 3, 5, 7, 9)


def test_many_results_pass_through_loops_indirect_calls_and_failures():
    count = 18
    types, names = each("i32", count), each("%x#", count)
    signature = f"({types}) -> ({types})"
    rotated = ", ".join(f"%x{(i + 1) % count}" for i in range(count))
    f = compiled(f"""
    func.func private @rotate({each("%x#: i32", count)}) -> ({types}) {{
      %limit = arith.constant 100 : i32
      %is_small = arith.cmpi slt, %x0, %limit : i32
      cf.assert %is_small, "too large"
      %is_fixed = arith.cmpi eq, %x0, %x1 : i32
      cf.cond_br %is_fixed, ^stay, ^move
    ^stay:
      return {names} : {types}
    ^move:
      return {rotated} : {types}
    }}
    func.func @f(%n: index, {each("%a#: i32", count)}) -> ({types}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %rotate = func.constant @rotate : {signature}
      {each("%v#", count)} = scf.for %i = %c0 to %n step %c1 iter_args({each("%x# = %a#", count)}) -> ({types}) {{
        {each("%y#", count)} = func.call @rotate({names}) : {signature}
        {each("%z#", count)} = func.call_indirect %rotate({each("%y#", count)}) : {signature}
        scf.yield {each("%z#", count)} : {types}
      }}
      return {each("%v#", count)} : {types}
    }}""")
    assert f(3, *range(count)) == tuple(np.roll(range(count), -6))
    assert f(3, 1, *range(1, count)) == (1, *range(1, count))
    with refused(rt.KernelError, "too large"):
        f(3, *range(98, 98 + count))


@pytest.mark.parametrize("convention", ["unrolled", "c-interface", "xla"])
def test_a_library_returns_many_results(convention, command, tmp_path):
    upstream.tool("gcc")
    (tmp_path / "f.mlir").write_text(choosing(17))
    assert command("build", "f.mlir", "--convention", convention, "-o", "f.so").exit_code == 0
    f = rt.load(tmp_path / "f.so", tmp_path / "f.mlir", convention=convention).f
    arguments = [counting(4) + i for i in range(17)]
    assert all(np.shares_memory(result, arguments[11]) for result in f(11, *arguments))


def test_lowering_collects_garbage_rarely_and_restores_the_threshold(monkeypatch):
    before, during, emit = gc.get_threshold(), [], driver.emit
    monkeypatch.setattr(driver, "emit", lambda *a: during.append(gc.get_threshold()) or emit(*a))
    rt.compile("func.func @f() { return }")
    assert during[0][0] > before[0] and gc.get_threshold() == before
