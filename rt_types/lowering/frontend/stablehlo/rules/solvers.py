"""`triangular_solve` and `cholesky`, as plain loops. On a CPU, JAX mostly calls LAPACK for these."""

from collections.abc import Callable

from xdsl.dialects.builtin import ComplexType
from xdsl.ir import SSAValue

from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, part_of
from rt_types.lowering.frontend.stablehlo.rules.elementwise import convert, converted
from rt_types.lowering.frontend.stablehlo.rules.reductions import accumulator, arithmetic
from rt_types.lowering.ir.builder import Extent
from rt_types.lowering.tensor.fusion.builder import Extents


def _conjugate(b: ArrayBuilder, x: SSAValue) -> SSAValue:
    return b.value("complex.conj", [x], x.type) if isinstance(x.type, ComplexType) else x


def _less_products(
    b: ArrayBuilder, start: SSAValue, count: Extent, factors: Callable[[Extent], Values]
) -> SSAValue:
    def step(so_far: Values, k: Extents) -> Values:
        return [arithmetic(b, "sub", so_far[0], arithmetic(b, "mul", *factors(k[0])))]

    return b.for_each([count], [start], step)[0]


def _at(batch: Extents, row: Extent, column: Extent, is_transposed: bool) -> Extents:
    return [*batch, *((column, row) if is_transposed else (row, column))]


def _triangular_solve(b: Importer, op: Op) -> Values:
    """A solve from the right is the transpose of one from the left."""
    wide, mode = accumulator(op.element(0)), op.keyword("transpose_a")
    matrix, right = (converted(b, operand, op.element(0), wide) for operand in op.operands)
    is_right = not op.value("left_side")
    is_transposed = (mode != "NO_TRANSPOSE") != is_right
    *batch, height, width = b.sizes(right)
    size, columns = (width, height) if is_right else (height, width)
    b.check_sizes("an axis of the matrix", b.sizes(matrix), [*batch, size, size])

    def ordered(i: Extent) -> Extent:
        return i if op.value("lower") != is_transposed else size - 1 - i

    def step(so_far: Values, index: Extents) -> Values:
        *outer, column, row = index

        def entry(k: Extent) -> SSAValue:
            x = b.read(matrix, _at(outer, ordered(row), ordered(k), is_transposed))
            return _conjugate(b, x) if mode == "ADJOINT" else x

        def place(k: Extent) -> Extents:
            return _at(outer, ordered(k), column, is_right)

        start = b.read(so_far[0], place(row))
        rest = _less_products(b, start, row, lambda k: [entry(k), b.read(so_far[0], place(k))])
        solved = rest if op.value("unit_diagonal") else arithmetic(b, "div", rest, entry(row))
        return [b.write(solved, so_far[0], place(row))]

    (result,) = b.for_each([*batch, columns, size], [right], step)
    return [converted(b, result, wide, op.result_element())]


def _cholesky(b: Importer, op: Op) -> Values:
    """The other triangle is zero. A matrix that is not positive definite gives NaN."""
    wide, is_upper = accumulator(op.element(0)), not op.value("lower")
    real = part_of(wide)
    matrix = converted(b, op.operands[0], op.element(0), wide)
    *batch, size, _ = sizes = b.sizes(matrix)
    b.check_sizes("the last axis", sizes[-1:], [size])

    def next_row(so_far: Values, index: Extents) -> Values:
        *outer, row = index

        def rest(factor: SSAValue, column: Extent) -> SSAValue:
            def factors(k: Extent) -> Values:
                own, other = (b.read(factor, _at(outer, i, k, is_upper)) for i in (row, column))
                return [own, _conjugate(b, other)]

            return _less_products(
                b, b.read(matrix, _at(outer, row, column, is_upper)), column, factors
            )

        def step(factor: Values, at: Extents) -> Values:
            pivot = b.read(factor[0], [*outer, at[0], at[0]])
            entry = arithmetic(b, "div", rest(factor[0], at[0]), pivot)
            return [b.write(entry, factor[0], _at(outer, row, at[0], is_upper))]

        (factor,) = b.for_each([row], so_far, step)
        root = b.value("math.sqrt", [convert(b, rest(factor, row), wide, real)], real)
        return [b.write(convert(b, root, real, wide), factor, [*outer, row, row])]

    (result,) = b.for_each([*batch, size], [b.filled(b.number(0, wide), sizes)], next_row)
    return [converted(b, result, wide, op.result_element())]


RULES: dict[str, Rule] = {"cholesky": _cholesky, "triangular_solve": _triangular_solve}
