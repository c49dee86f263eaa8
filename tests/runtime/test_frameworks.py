"""PyTorch's tensors and JAX's arrays, with the real libraries."""

import concurrent.futures
import sys
import warnings

import numpy as np
import pytest
from kernels import ANY, compiled, counting, doubling, identity, in_fresh_python, refused, same

import rt_types as rt

torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
jnp = jax.numpy

TYPES = {
    "i1": "bool",
    "i8": "uint8",
    "si16": "int16",
    "ui32": "uint32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E8M0FNU": "float8_e8m0fnu",
    "complex<f32>": "complex64",
}


def copying(type):
    return compiled(
        f"func.func @f(%x: {type}, %y: {type}) {{ memref.copy %x, %y : {type} to {type} return }}"
    )


@pytest.fixture(scope="module")
def echo():
    return compiled(identity(ANY))


@pytest.fixture(scope="module", params=["memref<?x?xf32>", ANY])
def double(request):
    """It has seen a tensor, so that the native entry has its turn."""
    function = compiled(doubling(request.param))
    function(torch.ones(1, 1), torch.ones(1, 1))
    return function


@pytest.mark.parametrize(("element", "name"), TYPES.items())
def test_each_type_goes_there_and_back(element, name):
    echo, values = compiled(identity(f"memref<?x{element}>")), [1, 2, 4]
    tensor = torch.tensor(values).to(getattr(torch, name))
    expected = np.array(values).astype(jnp.dtype(name))
    result = echo(tensor)
    assert result.ctypes.data == tensor.data_ptr() and result.tobytes() == expected.tobytes()
    back = torch.from_dlpack(rt.as_dlpack(result.view(expected.dtype)))
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())

    array = jnp.asarray(expected)
    result = echo(array)
    assert result.ctypes.data == array.unsafe_buffer_pointer() and not result.flags.writeable
    back = jax.dlpack.from_dlpack(rt.as_dlpack(result.view(expected.dtype)))
    assert back.dtype == array.dtype and back.tobytes() == expected.tobytes()


def test_jax_int4():
    array = jnp.array([1, -2, 3], jnp.int4)
    assert compiled(identity("memref<?xi4>"))(array).tolist() == [1, -2, 3]
    assert rt.relayout(array, "{0:E(4)}").storage.tobytes().hex() == "e103"


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t,
        lambda t: t.T,
        lambda t: t[1:, 1::2],
        lambda t: t[2:3].expand(5, 6),
        lambda t: t[:0],
        lambda t: t[:, 3:4],
        lambda t: torch.nn.Parameter(t, requires_grad=False),
    ],
)
def test_views_are_read_and_written(double, view):
    x = view(torch.from_numpy(counting(4, 6)))
    for out in torch.zeros(x.shape), torch.zeros(x.shape[::-1]).T:
        double(x, out)
        assert torch.equal(out, 2 * x)


def python_calls(function, *arguments):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(("element", "name"), TYPES.items())
def test_tensors_take_the_native_entry(element, name):
    copy = copying(f"memref<?x{element}, strided<[?], offset: ?>>")
    x = torch.tensor([1, 2, 4, 8]).to(getattr(torch, name))
    out = torch.empty(2, dtype=x.dtype)
    copy(x[:2], out)
    held = sys.getrefcount(out)
    assert python_calls(copy, x[1::2], out) == 0 and sys.getrefcount(out) == held
    assert out.tolist() == x.tolist()[1::2] and out.untyped_storage().resizable()


def test_a_tensor_value_is_kept_from_a_write_to_the_same_memory(double):
    flip = compiled("""
    func.func @f(%x: tensor<2xf32>, %y: memref<2xf32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a = tensor.extract %x[%c0] : tensor<2xf32>
      memref.store %a, %y[%c1] : memref<2xf32>
      %b = tensor.extract %x[%c1] : tensor<2xf32>
      memref.store %b, %y[%c0] : memref<2xf32>
      return
    }""")
    x = torch.tensor([1.0, 2.0])
    flip(x, x)
    assert x.tolist() == [2, 1]


class Marked(torch.Tensor):
    """The native entry does not know this type."""


def test_a_write_is_told_to_autograd(double):
    for x in torch.ones(2, 3), torch.ones(3, 2).T, torch.ones(2, 3).as_subclass(Marked):
        weights = torch.ones(2, 3, requires_grad=True)
        loss = (weights * x).sum()
        double(x, torch.ones(2, 3))
        loss.backward(retain_graph=True)
        double(torch.ones(2, 3), x)
        with refused(RuntimeError, "modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_is_taken_while_no_gradient_is_recorded(double, echo, mode):
    x, out = torch.nn.Parameter(torch.ones(2, 3)), torch.nn.Parameter(torch.zeros(2, 3))
    writes = [
        lambda: double(x, out),
        lambda: double(src=x.as_subclass(Marked), dst=out),
        lambda: rt.relayout(x, "{1,0}", out=out),
    ]
    for write, expected in zip(writes, (12, 12, 6), strict=True):
        loss, version = (out * out).sum(), out._version
        with mode():
            write()
        assert out.sum() == expected and out._version > version and x._version == 0
        with refused(RuntimeError, "modified by an inplace operation"):
            loss.backward()
        with refused(rt.ArgumentError, "requires a gradient", "no_grad"):
            write()
    with mode():
        assert python_calls(double, x, out) == 0
        assert echo(x).ctypes.data == torch.from_dlpack(rt.as_dlpack(x)).data_ptr() == x.data_ptr()
        assert rt.Buffer.from_storage("f32[6]", x).storage.ctypes.data == x.data_ptr()
        assert compiled(identity("f32"))(torch.tensor(1.5, requires_grad=True)) == 1.5


def test_a_kernel_serves_inside_an_autograd_function(double):
    def doubled(_, x):
        double(x, out := torch.empty(2, 3))
        return out

    class Double(torch.autograd.Function):
        forward = backward = staticmethod(doubled)

    x = torch.ones(2, 3, requires_grad=True)
    (Double.apply(x) ** 2).sum().backward()
    assert torch.equal(x.grad, 8 * x)


def test_inference_tensors(double):
    with torch.inference_mode():
        x, out = torch.ones(2, 3), torch.zeros(2, 3)
    double(x, out)
    assert torch.equal(out, 2 * x)


def test_a_view_outlasts_what_happens_to_its_source(echo):
    x = counting(300, 400)
    tensors, array = [torch.tensor(x), torch.tensor(x)], jnp.asarray(x) + 0
    views = [echo(value) for value in (*tensors, array)]
    tensors[0].set_(torch.zeros(1))
    with refused(RuntimeError, "not resizable"):
        tensors[1].resize_(1000, 1000)
    jax.jit(lambda a: a * 0, donate_argnums=0)(array).block_until_ready()
    array.delete()
    del tensors, array
    litter = [torch.zeros(300, 400) for _ in range(4)]
    for view in views:
        same(view, x + litter[0].numpy())


def test_a_tensor_that_nothing_views_can_be_resized(double):
    x, out = torch.ones(2, 3), torch.ones(2, 3)
    double(src=x, dst=out)
    rt.relayout(x, "{1,0}", out=out)
    assert x.resize_(100).shape == out.resize_(100).shape == (100,)


def test_a_lazy_clone_is_written_alone(double):
    x = torch.ones(2, 3)
    native, slow = x._lazy_clone(), x._lazy_clone()
    double(torch.ones(2, 3), native)
    rt.relayout(torch.zeros(2, 3), "{1,0}", out=slow)
    assert (x.sum(), native.sum(), slow.sum()) == (6, 12, 0)


def shrunk(size_bytes):
    tensor = torch.ones(3, 3)[1:]
    tensor.untyped_storage().resize_(size_bytes)
    return tensor


def deleted():
    array = jnp.ones((2, 3))
    array.delete()
    return array


@pytest.mark.parametrize(
    ("make", "word"),
    [
        (lambda: torch.ones(2, 3, device="meta"), "'meta'"),
        (lambda: torch.ones(2, 3, requires_grad=True), ".detach()"),
        (lambda: torch.nn.Parameter(torch.ones(2, 3)), ".detach()"),
        (lambda: torch.ones(2, 3).to_sparse(), ".to_dense()"),
        (lambda: torch.ones(2, 3).to_sparse_csr(), ".to_dense()"),
        (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "nested"),
        (lambda: torch.ones(2, 3, dtype=torch.complex64).conj(), ".resolve_conj()"),
        (lambda: torch.ones(2, 3, dtype=torch.complex64).conj().imag, ".resolve_neg()"),
        (lambda: torch.ones(2, 3, dtype=torch.float64), ".to(torch.float32)"),
        (lambda: torch.ones(2, 3, dtype=torch.int32), ".to(torch.float32)"),
        (lambda: torch.empty(2, 3, dtype=torch.float4_e2m1fn_x2), "float4_e2m1fn_x2"),
        (lambda: torch.ones(6), "rank 1"),
        (lambda: torch.ones([1] * 70), "dimensions"),
        (lambda: shrunk(0), "no memory"),
        (lambda: shrunk(35), "no memory"),
        (deleted, "deleted"),
        (lambda: jax.random.split(jax.random.key(0), (2, 3)), "key_data"),
    ],
)
def test_refusals(double, make, word):
    with warnings.catch_warnings(action="ignore"):
        value = make()
    out = torch.zeros(2, 3)
    with refused(rt.ArgumentError, "'src'", word, "note:"):
        double(value, out)
    assert not out.any()


def test_transforms_are_refused(double):
    def call(x):
        double(x, np.zeros((2, 3), np.float32))

    with refused(rt.ArgumentError, "tracer", "rt.as_jax"):
        jax.jit(call)(jnp.ones((2, 3)))
    for transform, shape in (torch.vmap, (4, 2, 3)), (torch.func.functionalize, (2, 3)):
        with refused(rt.ArgumentError, "torch.func"):
            transform(call)(torch.ones(shape))


def test_dynamo_traces_none_of_our_code():
    """In a new process, so that each call is the first of its kind, and so is the first tensor."""
    source = """
    func.func private @hook(tensor<2xf32>) -> tensor<2xf32> attributes {rt.custom_call = "hook"}
    func.func @twice(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = arith.addf %x, %x : tensor<2xf32>
      return %y : tensor<2xf32>
    }
    func.func @hooked(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = call @hook(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %y : tensor<2xf32>
    }
    func.func @lanes(%x: vector<2xf32>) -> vector<2xf32> { return %x : vector<2xf32> }"""
    code = f"""
    import rt_types as rt
    build = lambda: rt.compile({source!r}, custom_calls={{"hook": lambda x: 2 * x}})
    m = build()
    import numpy as np, torch, torch._dynamo.convert_frame

    def model(x):
        x = torch.as_tensor(m.twice(x + 1))
        x = torch.as_tensor(m.twice(x=x))
        x = torch.as_tensor(m.hooked(x))
        x = torch.as_tensor(m.lanes(x))
        x = torch.as_tensor(build()["twice"](x))
        x = x * rt.load("libm.so.6", "func.func private @fabs(f64) -> f64").fabs(-2.0)
        x = torch.as_tensor(np.asarray(rt.relayout(x, "{{0:T(4)}}")))
        return torch.from_dlpack(rt.as_dlpack(x)) + 1

    compiled = torch.compile(model, backend="eager")
    print([compiled(torch.full((2,), n)).tolist() for n in (0.0, 1.0)])
    met = [code() for code in torch._dynamo.convert_frame.input_codes.seen if code()]
    print(*(code.co_name for code in met if code.co_filename.startswith(rt.__path__[0])))"""
    values, frames = in_fresh_python(code).splitlines()
    assert values == "[[33.0, 33.0], [65.0, 65.0]]"
    assert set(frames.split()) <= {"call", "_eager_caller", "__dlpack_device__"}


def test_a_sharded_array_is_refused():
    code = """
    import jax, rt_types as rt
    jax.config.update("jax_num_cpu_devices", 2)
    sharding = jax.NamedSharding(jax.make_mesh((2,), ("x",)), jax.P("x"))
    try:
        rt.relayout(jax.device_put(jax.numpy.ones(4), sharding), "{0}")
    except rt.ArgumentError as error:
        print(error)"""
    assert "sharded" in in_fresh_python(code)


def test_a_jax_array_is_read_only(double):
    with refused(rt.ArgumentError, "'dst'", "read-only", "np.array"):
        double(jnp.ones((2, 3)), jnp.ones((2, 3)))
    with refused(rt.ArgumentError, "read-only"):
        rt.relayout(counting(3), "{0}", out=jnp.ones(3))


def test_rank_0_is_a_scalar():
    echo = compiled(identity("f32"))
    assert echo(torch.tensor(1.5, dtype=torch.bfloat16)) == echo(jnp.float32(1.5)) == 1.5
    assert compiled(identity("tensor<f32>"))(torch.tensor(2.5)) == 2.5
    with refused(rt.ArgumentError, "expected float"):
        echo(torch.ones(2))


def test_relayout_and_storage():
    x, out = torch.arange(6).reshape(2, 3).bfloat16(), torch.zeros(3, 2, dtype=torch.bfloat16).T
    assert rt.relayout(rt.relayout(x, "{1,0:T(2,2)}"), "{0,1}", out=out) is out
    assert torch.equal(out, x) and out._version == 1
    back = torch.from_dlpack(rt.Buffer.from_storage("bf16[2,3]{0,1}", out))
    assert torch.equal(back, x) and back.data_ptr() == out.data_ptr()
    buffer = rt.relayout(x, "{1,0}")
    assert jax.dlpack.from_dlpack(buffer).unsafe_buffer_pointer() == buffer.storage.ctypes.data


def test_relayout_refuses_a_list_of_tensors_that_require_a_gradient():
    with refused(rt.ArgumentError, "detach"):
        rt.relayout([torch.ones(2, requires_grad=True)], "{0,1}")


def test_a_reversed_result_reaches_torch_as_a_copy(echo):
    x = counting(2, 3)[::-1]
    same(torch.from_dlpack(rt.as_dlpack(echo(x))).numpy(), x)


def test_handlers_and_futures():
    source = """
    func.func private @make(tensor<?xbf16>) -> tensor<?xbf16> attributes {rt.custom_call = "make"}
    func.func @f(%x: !async.value<tensor<?xbf16>>) -> tensor<?xbf16> {
      %v = async.await %x : !async.value<tensor<?xbf16>>
      %r = call @make(%v) : (tensor<?xbf16>) -> tensor<?xbf16>
      return %r : tensor<?xbf16>
    }"""
    f = compiled(source, custom_calls={"make": lambda v: torch.from_dlpack(rt.as_dlpack(v)) * 2})
    future = concurrent.futures.Future()
    future.set_result(jnp.arange(3, dtype=jnp.bfloat16))
    assert f(future).tolist() == f(torch.arange(3).bfloat16()).tolist() == [0, 2, 4]


def test_a_call_works_while_dynamo_is_half_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch._dynamo", object())
    assert rt.compile(identity("i32")).f(3) == 3
