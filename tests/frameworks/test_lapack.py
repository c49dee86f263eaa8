"""JAX's LAPACK calls. JAX runs the same routines, so even the signs of the vectors agree."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax.lax import linalg

import rt_types as rt

TYPES = ["f4", "f8", "c8", "c16"]


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def random(dtype, *shape):
    real, imaginary = np.random.default_rng(sum(shape)).standard_normal((2, *shape))
    return (real + 1j * imaginary if dtype[0] == "c" else real).astype(dtype)


def agree(ours, theirs):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        tolerance = 1e3 * np.finfo(b.dtype).eps if b.dtype.kind in "fc" else 0
        np.testing.assert_allclose(a, np.asarray(b), tolerance, tolerance, strict=True)


def check(function, *arguments):
    agree(rt.jit(function)(*arguments), jax.jit(function)(*arguments))


def of_a_square(a):
    return (
        linalg.cholesky(a + 9 * jnp.eye(a.shape[-1], dtype=a.dtype), symmetrize_input=False),
        linalg.eigh(a, symmetrize_input=False, lower=False),
        linalg.eig(a),
        linalg.schur(a),
        linalg.hessenberg(a),
        linalg.tridiagonal(a),
    )


def of_a_tall_one(a):
    reflectors, scales = jax._src.lax.linalg.geqrf(a)
    return (
        linalg.lu(a)[:2],
        linalg.qr(a, pivoting=True, full_matrices=False),
        linalg.ormqr(reflectors, scales, a, transpose=True),
        linalg.svd(a),
        linalg.svd(a.mT, full_matrices=False, algorithm=linalg.SvdAlgorithm.QR),
        linalg.svd(a, compute_uv=False),
        linalg.triangular_solve(a[..., :3, :], a, transpose_a=True, conjugate_a=True),
        linalg.tridiagonal_solve(a[..., 0], a[..., 1] + 5, a[..., 2], a),
    )


@pytest.mark.parametrize("dtype", TYPES)
def test_every_routine_on_a_batch(dtype):
    check(
        lambda a, b: (of_a_square(a), of_a_tall_one(b)),
        random(dtype, 2, 4, 4),
        random(dtype, 2, 5, 3),
    )


def test_matrices_that_need_a_blocked_workspace():
    def function(a):
        return jnp.linalg.eigh(a @ a.mT)[0], jnp.linalg.svd(a)[1], jnp.linalg.qr(a)

    check(function, random("c16", 70, 40))


def test_a_failure_gives_nan_for_that_matrix_alone():
    def function(a):
        return jnp.linalg.cholesky(a), jnp.linalg.svd(a), jnp.linalg.eig(a), jnp.linalg.inv(a)

    a = np.array([np.eye(3) * each for each in (2, -1, 0, np.nan)])
    check(function, a)
    a[3] = np.inf  # LAPACK's iterations may never end on this.
    assert np.isnan(rt.jit(jnp.linalg.svdvals)(a)[3]).all()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 3), (3, 0)])
def test_empty_matrices(shape):
    def function(a):
        square = a @ a.mT
        return (
            linalg.lu(a),
            linalg.qr(a),
            linalg.svd(a),
            linalg.eigh(square),
            linalg.cholesky(square),
        )

    check(function, np.zeros(shape))


def test_symbolic_sizes():
    def function(a):
        lower = linalg.cholesky(a @ a.mT + jnp.eye(a.shape[1]))
        solved = linalg.triangular_solve(lower, a, left_side=True, lower=True)
        return solved, linalg.eigh(lower), linalg.svd(a), jnp.linalg.svdvals(a), linalg.lu(a)[0]

    example = jax.ShapeDtypeStruct(export.symbolic_shape("b, m, n"), "f8")
    main = rt.compile(export.export(jax.jit(function))(example)).main
    for shape in (2, 3, 5), (1, 4, 2):
        agree(main(a := random("f8", *shape)), function(a))


def test_an_argument_that_is_only_read_may_be_constant():
    a = np.asfortranarray(random("f8", 3, 3) + 4 * np.eye(3))
    a.flags.writeable = False
    check(
        lambda b, x: (jnp.linalg.solve(a, x), jax.scipy.linalg.solve_triangular(b.T, x)), a.T, a[0]
    )


def test_a_handler_of_the_user_wins():
    def potrf(a, uplo):
        assert a.flags.f_contiguous and chr(uplo) == "L"
        return np.full((2, 2), 7.0), 0

    fast = rt.jit(
        lambda a: jnp.linalg.cholesky(a) + jnp.linalg.inv(a),
        custom_calls={"lapack_dpotrf_ffi": potrf},
    )
    assert fast(np.eye(2)).tolist() == [[8, 0], [7, 8]]


def potrf_text():
    return jax.jit(lambda a: linalg.cholesky(a, symmetrize_input=False)).lower(np.eye(3)).as_text()


def test_explain_shows_the_copies(command):
    printed = command("explain", "-", input=potrf_text()).output
    assert "from {1,0} to {0,1}" in printed and "from {0,1} to {1,0}" in printed
    assert "the custom call 'lapack_dpotrf_ffi'" in printed


def test_a_library_imports_the_fortran_routine(tmp_path):
    rt.build(potrf_text(), tmp_path / "f.ll", convention="status", prefix="my_")
    text = (tmp_path / "f.ll").read_text()
    assert "declare void @dpotrf_(" in text and "@lapack_dpotrf_ffi" not in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("76 : ui8", "65 : ui8", "needs 'uplo' to be the code of one of LU, not 65"),
        ("uplo", "side", "needs the integer attribute 'uplo'"),
        ("dpotrf", "spotrf", "needs operand 0 to have f32, rank 2 and the layout {0,1}"),
        ("dense<[0, 1]>", "dense<[1, 0]>", "the layout {0,1}"),
        ("dpotrf", "dgetrf", "has 1 operands and 3 results, not 1 and 2"),
        ("3x3x", "3x4x", "equal sizes on axis 1 of operand 0, but has 4 and 3"),
    ],
)
def test_a_call_that_lapack_would_misread_is_refused(old, new, message):
    text = """
    func.func @main(%a: tensor<3x3xf64>) -> tensor<3x3xf64> {
      %r:2 = stablehlo.custom_call @lapack_dpotrf_ffi(%a) {mhlo.backend_config = {uplo = 76 : ui8},
          operand_layouts = [dense<[0, 1]> : tensor<2xindex>],
          result_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<> : tensor<0xindex>]}
          : (tensor<3x3xf64>) -> (tensor<3x3xf64>, tensor<i32>)
      return %r#0 : tensor<3x3xf64>
    }"""
    with pytest.raises(rt.CompileError) as caught:
        rt.compile(text.replace(old, new))
    assert message in str(caught.value) and ":3:" in str(caught.value)
