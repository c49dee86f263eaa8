"""Views of tiled and packed memrefs: each is refused, or has the elements that NumPy's has."""

import random

import ml_dtypes
import numpy as np
import pytest
from kernels import ANY, compiled, counting, refused, same
from layout_model import Model, random_layout

import rt_types as rt

T = "#rt.layout<{1,0:T(8,128)}>"


def viewing(source, view, result, prelude="", element="f32"):
    """Gives a plain copy of the view. The sizes of the source are %n0, %n1 and so on."""
    ranks = [rt.parse_type(type).get_num_dims() for type in (source, result)]
    plain = f"memref<{'?x' * ranks[1]}{element}>"
    lines = [f"%c{n} = arith.constant {n} : index" for n in (*range(9), 128)]
    lines += [f"%n{k} = memref.dim %x, %c{k} : {source}" for k in range(ranks[0])]
    lines += [prelude, f"%v = {view} : {source} {'into' if '_shape' in view else 'to'} {result}"]
    lines += [f"%m{k} = memref.dim %v, %c{k} : {result}" for k in range(ranks[1])]
    lines.append(f"%y = memref.alloc({', '.join(f'%m{k}' for k in range(ranks[1]))}) : {plain}")
    lines += [f"memref.copy %v, %y : {result} to {plain}", f"return %y : {plain}"]
    return f"func.func @f(%x: {source}, %i: index) -> {plain} {{\n" + "\n".join(lines) + "}"


BATCH = "memref<?x?x?xf32, #rt.layout<{2,1,0:T(8,128)}>>"
MATRIX = f"memref<?x?xf32, {T}>"
VIEWS = {
    "one of a batch": (BATCH, "memref.subview %x[%i, 0, 0] [1, %n1, %n2] [1, 1, 1]", MATRIX, "", lambda x: x[1]),
    "rows of tiles": (MATRIX, "memref.subview %x[%s, 0] [10, %n1] [1, 1]", f"memref<10x?xf32, {T}>", "%s = arith.muli %i, %c8 : index", lambda x: x[8:18]),
    "one tile": (MATRIX, "memref.subview %x[%s, 128] [8, 2] [1, 1]", "memref<8x2xf32, strided<[128, 1], offset: ?>>", "%s = arith.muli %i, %c8 : index", lambda x: x[8:16, 128:]),
    "an edge tile": (MATRIX, "memref.subview %x[8, 128] [8, %s] [1, 1]", "memref<8x?xf32, strided<[?, ?], offset: ?>>", "%left = arith.subi %n1, %c128 : index\n%s = arith.minsi %left, %c128 : index", lambda x: x[8:16, 128:]),
    "a part of any row": (MATRIX, "memref.subview %x[%i, 3] [1, 50] [1, 2]", "memref<50xf32, strided<[2]>>", "", lambda x: x[1, 3:103:2]),
    "a transpose": (MATRIX, "memref.transpose %x (i, j) -> (j, i)", "memref<?x?xf32, #rt.layout<{0,1:T(8,128)}>>", "", np.transpose),
    "a cast": (MATRIX, "memref.cast %x", f"memref<20x130xf32, {T}>", "", lambda x: x),
    "a cast to a map": (MATRIX, "memref.cast %x", "memref<?x?xf32, affine_map<(i, j) -> (i floordiv 8, j floordiv 128, i mod 8, j mod 128)>>", "", lambda x: x),
    "an expansion": (BATCH, "memref.expand_shape %x [[0, 1], [2], [3]] output_shape [%s, 2, %n1, %n2]", "memref<?x2x?x?xf32, #rt.layout<{3,2,1,0:T(8,128)}>>", "%s = arith.divui %n0, %c2 : index", lambda x: x.reshape(2, 2, 20, 130)),
    "a collapse": ("memref<?x?x?xf32, #rt.layout<{2,1,0:T(128)}>>", "memref.collapse_shape %x [[0, 1], [2]]", "memref<?x?xf32, #rt.layout<{1,0:T(128)}>>", "", lambda x: x.reshape(80, 130)),
}  # fmt: skip


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_that_the_layout_expresses(name):
    *parts, expected = VIEWS[name]
    x = counting(20, 130) if parts[0] == MATRIX else counting(4, 20, 130)
    for checked in False, True:
        same(compiled(viewing(*parts), checked=checked)(x, 1), expected(x))


PACKED = "memref<4x3xi4, #rt.layout<{1,0:E(4)}>>"
REFUSED = {
    "edge of a tile": (MATRIX, "memref.subview %x[%i, 0] [2, 2] [1, 1]", ANY.replace("?x?", "2x2")),
    "would have to move": (MATRIX, "memref.subview %x[3, 0] [8, %n1] [1, 1]", MATRIX.replace("?", "8", 1)),
    "permute the order": (MATRIX, "memref.transpose %x (i, j) -> (j, i)", MATRIX),
    "stride on axis 0 is 128": (MATRIX, "memref.subview %x[0, 0] [2, 2] [1, 1]", "memref<2x2xf32, strided<[2, 1]>>"),
    "middle of a byte": (PACKED, "memref.subview %x[1, 0] [2, 3] [1, 1]", PACKED.replace("4x", "2x", 1)),
    "4 bits in the one": (PACKED, "memref.cast %x", "memref<4x3xi4>"),
    "padding": ("memref<3x128xf32>", "memref.cast %x", f"memref<3x128xf32, {T}>"),
    "cross": (MATRIX, "memref.collapse_shape %x [[0, 1]]", "memref<?xf32>"),
}  # fmt: skip


@pytest.mark.parametrize("why", REFUSED)
def test_a_view_that_it_cannot_express_says_why(why):
    source, view, result = REFUSED[why]
    element = "i4" if source == PACKED else "f32"
    with refused(rt.CompileError, "<string>:", source, why, "memref.copy"):
        compiled(viewing(source, view, result, element=element))


@pytest.mark.parametrize(
    "line",
    [
        f"%u = memref.cast %x : {MATRIX} to memref<*xf32>",
        f"%m:6 = memref.extract_strided_metadata %x : {MATRIX} -> memref<f32>, index, index, index, index, index",
        f"%r = memref.reshape %x(%shape) : ({MATRIX}, memref<1xindex>) -> memref<?xf32>",
    ],
)
def test_what_needs_strides_is_refused(line):
    with refused(rt.CompileError, "stride"):
        compiled(f"func.func @f(%x: {MATRIX}, %shape: memref<1xindex>) {{\n{line}\nreturn }}")


def test_a_loop_over_tiles():
    tile = "memref<2x4xf32, strided<[4, 1], offset: ?>>"
    f = compiled(f"""!t = memref<6x8xf32, #rt.layout<{{1,0:T(2,4)}}>>
    func.func @f(%x: !t) {{
      affine.for %i = 0 to 6 step 2 {{ affine.for %j = 0 to 8 step 4 {{
        %t = memref.subview %x[%i, %j] [2, 4] [1, 1] : !t to {tile}
        linalg.add ins(%t, %t : {tile}, {tile}) outs(%t : {tile})
      }} }}
      return }}""")
    f(x := counting(6, 8))
    same(x, 2 * counting(6, 8))


def test_a_reinterpretation_gives_the_storage():
    view = "memref.reinterpret_cast %x to offset: [0], sizes: [%i], strides: [1]"
    f = compiled(
        viewing("memref<3x5xf32, #rt.layout<{1,0:T(2,2)}>>", view, "memref<?xf32>"), checked=True
    )
    x = counting(3, 5)
    same(f(x, 24).view(np.uint8), Model((1, 0), ((2, 2),)).storage(x))
    with refused(rt.KernelError, "out of bounds"):
        f(x, 25)


def test_random_subviews_are_right_or_refused():
    rng, accepted = random.Random(0), 0
    for _ in range(150):
        sizes, is_packed = [rng.choice((2, 4, 6, 8)) for _ in range(2)], rng.random() < 0.3
        model = random_layout(rng, 2)
        model = Model(model.minor_to_major, model.tiles or ((2,),), 1, 4 * is_packed)
        starts = [rng.choice((0, rng.randrange(n))) for n in sizes]
        lengths = [
            rng.choice((n - at, rng.randint(1, n - at)))
            for n, at in zip(sizes, starts, strict=True)
        ]
        element, dtype = ("i4", ml_dtypes.int4) if is_packed else ("i32", np.int32)
        layouts = [f"#rt.layout<{model}>", "strided<[?, ?], offset: ?>"]
        source, result = (
            f"memref<{a}x{b}x{element}, {layout}>"
            for (a, b), layout in ((sizes, layouts[0]), (lengths, rng.choice(layouts)))
        )
        try:
            view = f"memref.subview %x{starts} {lengths} [1, 1]"
            f = compiled(viewing(source, view, result, element=element))
        except rt.CompileError:
            continue
        x, accepted = counting(*sizes, dtype=np.int32).astype(dtype), accepted + 1
        part = tuple(slice(at, at + n) for at, n in zip(starts, lengths, strict=True))
        same(
            f(
                rt.Buffer.from_storage(
                    model.shape_text(element.replace("i", "s"), sizes), model.storage(x)
                ),
                0,
            ),
            x[part],
        )
    assert accepted > 30
