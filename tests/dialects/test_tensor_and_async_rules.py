"""Malformed ops on tensors and tasks are refused, with their place. Upstream refuses each too."""

import pytest
import upstream

import rt_types as rt
from rt_types.dialects.syntax.source import read_module

ARGUMENTS = """%t: tensor<?x4xf32>, %s: tensor<3x4xf32>, %z: tensor<f32>, %at: tensor<5x1xindex>, %shape: tensor<2xi32>, \
%m: memref<3x4xf32>, %i: index, %f: f32, %c: i1, %v: !async.value<f32>"""
BODY = "{ ^bb0(%a: index, %b: index): tensor.yield %f : f32 }"

WRONG = {
    "tensor.empty() : tensor<?xf32>": "takes 1 sizes",
    "tensor.splat %f[%i] : tensor<2xf32>": "takes 0 sizes",
    "tensor.from_elements %f : tensor<2xf32>": "number of elements",
    "tensor.extract %t[%i] : tensor<?x4xf32>": "needs 2 indices",
    "tensor.insert %f into %z[%i] : tensor<f32>": "needs 0 indices",
    "tensor.dim %z, %i : tensor<f32>": "no axes",
    "tensor.cast %t : tensor<?x4xf32> to tensor<3x5xf32>": "the sizes",
    "tensor.bitcast %t : tensor<?x4xf32> to tensor<?x4xi8>": "one width",
    "tensor.extract_slice %s[0, 0] [2, 4] [1, 1] : tensor<3x4xf32> to tensor<4xf32>": "sizes of the slice",
    "tensor.extract_slice %s[0, 1] [3, 2] [1, 3] : tensor<3x4xf32> to tensor<3x2xf32>": "index 4 on axis 1",
    "tensor.insert_slice %z into %s[0] [1] [1] : tensor<f32> into tensor<3x4xf32>": "one per axis",
    "tensor.parallel_insert_slice %z into %s[0, 0] [1, 1] [1, 1] : tensor<f32> into tensor<3x4xf32>": "in_parallel",
    "tensor.collapse_shape %s [[1, 0]] : tensor<3x4xf32> into tensor<12xf32>": "in order",
    "tensor.collapse_shape %t [[0, 1]] : tensor<?x4xf32> into tensor<12xf32>": "collapsed sizes",
    "tensor.expand_shape %s [[0], [1, 2]] output_shape [3, 2, 3] : tensor<3x4xf32> into tensor<3x2x3xf32>": "collapsed sizes",
    "tensor.reshape %s(%shape) : (tensor<3x4xf32>, tensor<2xi32>) -> tensor<5x2xf32>": "number of elements",
    f"tensor.pad %s low[1, 0] high[0, 0] {BODY} : tensor<3x4xf32> to tensor<3x4xf32>": "sizes of the result",
    f"tensor.generate {BODY} : tensor<2xf32>": "the arguments",
    f"tensor.generate {BODY} : tensor<2x2xi32>": "what it yields",
    "tensor.concat dim(0) %s, %s : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<5x4xf32>": "give 6, not 5",
    "tensor.gather %s[%at] gather_dims([0, 1]) : (tensor<3x4xf32>, tensor<5x1xindex>) -> tensor<5xf32>": "rows of 2",
    "tensor.scatter %t into %s[%at] scatter_dims([0]) : (tensor<?x4xf32>, tensor<3x4xf32>, tensor<5x1xindex>) -> tensor<3x4xf32>": "unique",
    "bufferization.to_tensor %m : memref<3x4xf32> to tensor<4x3xf32>": "the sizes",
    "bufferization.to_buffer %s : tensor<3x4xf32> to memref<3x4xi32>": "element type",
    "bufferization.alloc_tensor(%i) copy(%t) : tensor<?x4xf32>": "give none",
    "bufferization.dealloc (%m : memref<3x4xf32>) if (%c, %c)": "number of conditions",
    "bufferization.materialize_in_destination %s in %m : (tensor<3x4xf32>, memref<3x4xf32>) -> ()": "writable",
    "async.execute -> !async.value<f32> { async.yield %i : index }": "what it yields",
    "async.execute (%f as %x: f32) { async.yield }": "expected a",
    '"async.await"(%v) : (!async.value<f32>) -> i32': "the results",
    "async.call @f() : () -> !async.token": "no async.func",
    "async.return ^next:": "only the body",
    "cf.cond_br %c weights([1]), ^next, ^next ^next:": "two weights",
}
WRONG_FUNCTIONS = {
    "async.func private @f() -> f32": "it returns",
    "async.func private @f() -> (!async.value<f32>, !async.token)": "it returns",
    "async.func @f() -> !async.value<f32> { return }": "what it returns",
    "async.func @f() -> !async.token { async.call @f() : () -> !async.value<f32> return }": "its type",
}
TEXTS = {
    **{f"func.func @f({ARGUMENTS}) {{\n{line}\nreturn }}": why for line, why in WRONG.items()},
    **{f"\n{text}": why for text, why in WRONG_FUNCTIONS.items()},
}


@pytest.mark.parametrize(("text", "reason"), TEXTS.items(), ids=[*WRONG, *WRONG_FUNCTIONS])
def test_a_wrong_op_is_refused_as_upstream_refuses_it(text, reason):
    with pytest.raises(rt.ParseError, match=rf"^<string>:2:\d+.*{reason}"):
        read_module(text)
    assert not upstream.accepts(text)
