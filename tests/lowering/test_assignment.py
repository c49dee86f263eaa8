"""Layout assignment: what is refused, how many copies are left, and that no fewer would do."""

import itertools
import random

import numpy as np
import pytest
from kernels import compiled, counting, refused, same

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.layout.algebra.tiling import position
from rt_types.lowering.pipeline import parse_passes, run_and_verify
from rt_types.lowering.tensor.assignment.min_cut import MinCut
from rt_types.lowering.tensor.bitcasts import is_bitcast
from rt_types.types.tensors import layout_of

T = "tensor<4x4xf32>"
ROWS, COLUMNS, TILES = "{1,0}", "{0,1}", "{1,0:T(2,2)}"


def at(layout, type=T):
    return f'{type} {{rt.layout = "{layout}"}}' if layout else type


def assigned(source, free=True):
    """The result also reads back, and a second run leaves it as it is."""
    passes = parse_passes(f"rt-assign-layouts{{free_entry={str(free).lower()}}}")
    module = read_module(source)
    run_and_verify(module, passes)
    again = read_module(print_module(module))
    before = print_module(again)
    run_and_verify(again, passes)
    assert again.is_structurally_equivalent(read_module(before))
    return module


def named(module, name):
    return [op for op in module.walk() if op.name == name]


def copies(module):
    reshapes = [op for op in module.walk() if op.name.endswith("shape")]
    return named(module, "rt.relayout") + [op for op in reshapes if not is_bitcast(op)]


def signature(module):
    type = named(module, "func.func")[-1].function_type
    tensors = (t for t in (*type.inputs, *type.outputs) if t.name == "tensor")
    return [str(layout_of(t)) for t in tensors]


def unary(body, source, result, given=None, wanted=None, more=""):
    return f"""func.func @f(%x: {at(given, source)}{more}) -> ({at(wanted, result)}) {{
      {body}
      return %r : {result}
    }}"""


def transpose(result, source):
    return f"""{result}e = tensor.empty() : {T}
      {result} = linalg.transpose ins({source} : {T}) outs({result}e : {T}) permutation = [1, 0]"""


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (at("{0}"), "the rank is 2"),
        (at("{0,0}"), "fastest"),
        (at("{1,0:E(4)}"), "do not fit"),
        (at("sparse{4}"), "sparse"),
        (at("{0}", "f32"), "only a tensor or a memref"),
        (at("{0}", "!async.token"), "only a tensor or a memref"),
        (at("{0}", "!rt.kernel_context"), "only a tensor or a memref"),
        (at("{0}", "tensor<*xf32>"), "no rank"),
        (at(COLUMNS, "memref<3x4xf32>"), "another layout"),
        (at(ROWS, "memref<3x4xf32, strided<[8, 1]>>"), "another layout"),
        (at(ROWS, "tensor<3x4xf32, #rt.layout<{0,1}>>"), "another layout"),
        (at(COLUMNS, f"!async.value<{T}>"), "row-major"),
        (f"{T} {{rt.layout = [0, 1]}}", "a string"),
    ],
)
def test_a_constraint_must_fit(argument, words):
    for text, what in (f"({argument})", "argument 0"), (f"() -> ({argument})", "result 0"):
        with refused(rt.ParseError, "<string>:2:1", what, words, "note:"):
            read_module(f"\nfunc.func private @f{text}")


@pytest.mark.parametrize(
    "argument",
    [
        at(ROWS, "memref<?x?xf32>"),
        at(COLUMNS, "memref<3x4xf32, strided<[1, 3]>>"),
        at(TILES, f"memref<3x4xf32, #rt.layout<{TILES}>>"),
        at(ROWS, f"!async.value<{T}>"),
        f"{T} {{rt.layout = #rt.layout<{COLUMNS}>}}",
    ],
)
def test_constraints_that_fit(argument):
    assert "rt.layout =" in print_module(assigned(f"func.func private @f({argument})"))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (unary(f"%r = rt.bitcast %x : {T} to tensor<16xf32>", T, "tensor<16xf32>"), "not yet"),
        (unary(f"%r = builtin.unrealized_conversion_cast %x : {T} to i64", T, "i64"), "not yet"),
        ('func.func private @f(tensor<4xf32, "csr">)', "only dense"),
        (f'func.func private @f({T}) attributes {{rt.layout = "{ROWS}"}}', "constrains nothing"),
        (
            f"""func.func private @g({at(COLUMNS)})
            func.func @f() {{ %g = func.constant @g : ({T}) -> ()
              return }}""",
            "used as a value",
        ),
    ],
)
def test_what_is_refused(source, words):
    with refused(rt.Error, "<string>:", words, "note:"):
        assigned(source)


def test_the_entry_is_chosen_only_in_the_jit():
    source = unary(f"%r = math.exp %x : {T}", T, T, wanted=COLUMNS)
    free, exported = assigned(source), assigned(source, free=False)
    assert (signature(free), len(copies(free))) == ([COLUMNS, COLUMNS], 0)
    assert (signature(exported), len(copies(exported))) == ([ROWS, COLUMNS], 1)


def test_an_argument_leaves_row_major_only_for_a_constraint():
    assert signature(assigned(unary(transpose("%r", "%x"), T, T))) == [ROWS, COLUMNS]
    body = f"{transpose('%t', '%y')}\n%r = arith.addf %x, %t : {T}"
    assert signature(assigned(unary(body, T, T, more=f", %y: {T}"))) == [ROWS] * 3


def test_one_copy_serves_both_sides_of_a_fork():
    module = assigned(f"""
    func.func @f(%x: {at(ROWS)}, %y: {at(ROWS)}) -> ({at(COLUMNS)}, {at(COLUMNS)}) {{
      %s = arith.addf %x, %y : {T}
      %a = math.exp %s : {T}
      %b = arith.negf %s : {T}
      return %a, %b : {T}, {T}
    }}""")
    assert [copy.operands[0].name_hint for copy in copies(module)] == ["s"]


LOOPS = {
    "scf.for": f"""%r = scf.for %i = %n to %n step %n iter_args(%a = %x) -> {T} {{
        STEP
        scf.yield %b : {T} }}""",
    "scf.while": f"""%r = scf.while (%w = %x) : ({T}) -> {T} {{ scf.condition(%c) %w : {T} }} do {{
        ^body(%a: {T}):
        STEP
        scf.yield %b : {T} }}""",
    "cf": f"""cf.br ^head(%x : {T})
        ^head(%a: {T}):
        STEP
        cf.cond_br %c, ^head(%b : {T}), ^exit(%b : {T})
        ^exit(%r: {T}):""",
}


@pytest.mark.parametrize("loop", LOOPS)
def test_copies_stay_out_of_loops(loop):
    step = f"%b = func.call @g(%a, %x) : ({T}, {T}) -> {T}"
    module = assigned(
        f"func.func private @g({at(COLUMNS)}, {at(TILES)}) -> ({at(COLUMNS)})"
        + unary(LOOPS[loop].replace("STEP", step), T, T, ROWS, ROWS, ", %n: index, %c: i1")
    )
    assert len(copies(module)) == 3
    for copy in copies(module):
        assert copy.parent_op().name == "func.func"
        assert copy.parent is not named(module, "func.call")[0].parent


def test_a_copy_stays_in_the_branch_that_needs_it():
    body = f"""scf.if %c {{ func.call @g(%x) : ({T}) -> () }}
      %r = math.exp %x : {T}"""
    source = f"func.func private @g({at(COLUMNS)})" + unary(body, T, T, ROWS, more=", %c: i1")
    assert [copy.parent_op().name for copy in copies(assigned(source))] == ["scf.if"]


def test_a_layout_passes_through_a_recursion():
    module = assigned(f"""
    func.func private @g(%x: {T}, %c: i1) -> {T} {{
      %r = scf.if %c -> {T} {{
        %y = func.call @g(%x, %c) : ({T}, i1) -> {T}
        scf.yield %y : {T}
      }} else {{ scf.yield %x : {T} }}
      return %r : {T}
    }}
    {unary(f"%r = func.call @g(%x, %c) : ({T}, i1) -> {T}", T, T, TILES, more=", %c: i1")}""")
    assert (signature(module), copies(module)) == ([TILES, TILES], [])


@pytest.mark.parametrize(
    "body",
    [
        f"%r = arith.constant dense<1.0> : {T}",
        f"%r = tensor.splat %v : {T}",
        f"%e = tensor.empty() : {T}\n%r = linalg.fill ins(%v : f32) outs(%e : {T}) -> {T}",
    ],
)
def test_what_costs_nothing_is_made_twice(body):
    module = assigned(f"""func.func @f(%v: f32) -> ({at(COLUMNS)}, {at(TILES)}) {{
      {body}
      return %r, %r : {T}, {T} }}""")
    assert copies(module) == []


def test_outs_that_are_not_read_are_not_copied():
    d = "tensor<?x?xf32>"
    body = f"%r = linalg.exp ins(%x : {d}) outs(%y : {d}) -> {d}"
    assert copies(assigned(unary(body, d, d, COLUMNS, COLUMNS, f", %y: {at(ROWS, d)}"))) == []


@pytest.mark.parametrize(
    ("body", "source", "given", "result", "wanted"),
    [
        ("arith.extsi %x : A to B", "4x4xi4", "{0,1:E(4)}", "4x4xi8", COLUMNS),
        ("arith.trunci %x : A to B", "4x4xi8", COLUMNS, "4x4xi4", "{0,1:E(4)}"),
        ("arith.cmpi eq, %x, %x : A", "4x4xi4", "{0,1:E(4)}", "4x4xi1", "{0,1:E(1)}"),
        ("tensor.bitcast %x : A to B", "4x4xi32", TILES, "4x4xf32", TILES),
        ("tensor.cast %x : A to B", "4x4xi8", TILES, "?x4xi8", TILES),
        ("tensor.concat dim(0) %x, %x : (A, A) -> B", "4x4xi8", TILES, "8x4xi8", TILES),
        ("math.absi %x : A", "1x?xi8", ROWS, "1x?xi8", COLUMNS),
        (
            "tensor.extract_slice %x[0, 1, 0] [2, 1, 4] [1, 1, 1] : A to B",
            *("2x3x4xi8", "{0,2,1}", "2x4xi8", COLUMNS),
        ),
    ],
)
def test_ops_that_keep_a_layout(body, source, given, result, wanted):
    source, result = f"tensor<{source}>", f"tensor<{result}>"
    body = "%r = " + body.replace("A", source).replace("B", result)
    assert copies(assigned(unary(body, source, result, given, wanted))) == []


@pytest.mark.parametrize(
    "body",
    [
        f"""%t, %v = async.execute -> !async.value<{T}> {{ async.yield %x : {T} }}
        %r = async.await %v : !async.value<{T}>""",
        f"%g = func.constant @g : ({T}) -> {T}\n%r = func.call_indirect %g(%x) : ({T}) -> {T}",
        f"%u = tensor.cast %x : {T} to tensor<*xf32>\n%r = tensor.cast %u : tensor<*xf32> to {T}",
    ],
)
def test_what_is_always_row_major(body):
    g = f"func.func private @g(%x: {T}) -> {T} {{ return %x : {T} }}"
    assert copies(assigned(g + unary(body, T, T, ROWS, ROWS))) == []
    source = g + unary(body, T, T, COLUMNS, COLUMNS)
    assert len(copies(assigned(source))) == 2
    same(compiled(source)(np.asfortranarray(counting(4, 4))), counting(4, 4))


def test_no_copy_reads_the_result_of_a_call_that_failed():
    def fail():
        raise ZeroDivisionError

    d = "tensor<?x?xf32>"
    source = f"""func.func private @g() -> ({at(COLUMNS, d)}) attributes {{rt.custom_call = "g"}}
    func.func @f() -> ({at(ROWS, d)}) {{ %r = func.call @g() : () -> {d}
      return %r : {d} }}"""
    with refused(rt.KernelError, "'g' failed"):
        compiled(source, custom_calls={"g": fail})()


def test_a_memref_lends_its_layout():
    memref = "memref<4x4xf32, strided<[1, 4]>>"
    body = f"%r = bufferization.to_tensor %x : {memref} to {T}"
    assert signature(assigned(unary(body, memref, T))) == [COLUMNS]
    assert copies(assigned(unary(body, memref, T, wanted=TILES))) == []


@pytest.mark.parametrize(("given", "count"), [(ROWS, 0), (COLUMNS, 0), (TILES, 1)])
def test_any_strides_take_any_order_but_no_tiles(given, count):
    module = assigned(f"""func.func private @g({T} {{rt.any_strides}})
    func.func @f(%x: {at(given)}) {{ func.call @g(%x) : ({T}) -> ()
      return }}""")
    assert len(copies(module)) == count


def slots(layout, sizes):
    return np.broadcast_to(position(layout, sizes, np.indices(sizes)), sizes).ravel().tolist()


@pytest.mark.parametrize("shape", ["2x3x4", "?x3x?", "2x1x4", "?x?x?"])
@pytest.mark.parametrize("tile", ["", ":T(2)", ":T(2,2)"])
def test_a_reshape_is_free_just_where_the_elements_stay(shape, tile):
    a, b, c = shape.split("x")
    source, result = (
        f"tensor<{shape}xi8>",
        f"tensor<{'?' if '?' in a + b else int(a) * int(b)}x{c}xi8>",
    )
    body = f"%r = tensor.collapse_shape %x [[0, 1], [2]] : {source} into {result}"
    sizes = [5 if size == "?" else int(size) for size in (a, b, c)]
    for order in itertools.permutations(range(3)):
        given = rt.Layout.parse(f"{{{','.join(map(str, order))}{tile}}}")
        module = assigned(unary(body, source, result, given))
        before = slots(given, sizes)

        def stays(layout, before=before):
            return before == slots(rt.Layout.parse(layout), [sizes[0] * sizes[1], sizes[2]])

        if not copies(module):
            assert stays(signature(module)[1])
        elif not tile:
            assert not stays(ROWS) and not stays(COLUMNS)


def test_a_cut_is_the_cheapest():
    for seed in range(200):
        rng, cut = random.Random(seed), MinCut()
        choices = [cut.add_choice() for _ in range(6)]
        charges = [
            (rng.sample(choices, rng.randint(1, 3)), rng.random() < 0.5, rng.randint(1, 9))
            for _ in range(12)
        ]
        for charge in charges:
            cut.charge(*charge)

        def cost(switched, charges=charges):
            return sum(n for group, way, n in charges if way in [c in switched for c in group])

        subsets = (s for size in range(7) for s in itertools.combinations(choices, size))
        assert cost(cut.switched()) == min(map(cost, subsets))


def random_graph(rng, layouts):
    """The text, and the fewest copies, found by trying every layout for every op."""
    given, wanted = rng.choices(layouts, k=2), rng.choices(layouts, k=3)
    inputs = [rng.choices(range(2 + i), k=2) for i in range(5)]
    returned = rng.choices(range(2, 7), k=3)

    def cost(chosen):
        taken = [{layout} for layout in (*given, *chosen)]
        for pair, layout in zip(inputs, chosen, strict=True):
            for value in pair:
                taken[value].add(layout)
        for value, layout in zip(returned, wanted, strict=True):
            taken[value].add(layout)
        return sum(len(each) - 1 for each in taken)

    lines = [f"%v{i} = arith.addf %v{a}, %v{b} : {T}" for i, (a, b) in enumerate(inputs, 2)]
    text = f"""func.func @f(%v0: {at(given[0])}, %v1: {at(given[1])})
      -> ({", ".join(map(at, wanted))}) {{ {chr(10).join(lines)}
      return {", ".join(f"%v{value}" for value in returned)} : {T}, {T}, {T} }}"""
    return text, min(map(cost, itertools.product(layouts, repeat=5)))


@pytest.mark.parametrize("layouts", [(ROWS, COLUMNS), (COLUMNS, TILES), (ROWS, COLUMNS, TILES)])
def test_no_assignment_has_fewer_copies(layouts):
    for seed in range(40):
        text, fewest = random_graph(random.Random(seed), layouts)
        assert len(copies(assigned(text))) == fewest, seed
