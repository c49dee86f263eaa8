"""Vector ops that would give wrong code are refused, with their place."""

import pytest
import upstream

import rt_types as rt
from rt_types.dialects.syntax.source import read_module

ARGUMENTS = """%m: memref<?x?xf32>, %t: memref<4x8xf32, strided<[1, 4]>>, %i: index, %f: f32, %k: vector<4xi1>, \
%u: vector<2xf32>, %v: vector<4xf32>, %w: vector<2x4xf32>, %n: vector<4xi32>"""
DOT = "indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>]"

WRONG = {
    "vector.load %t[%i, %i] : memref<4x8xf32, strided<[1, 4]>>, vector<4xf32>": "last stride",
    "vector.load %m[%i] : memref<?x?xf32>, vector<4xf32>": "needs 2 indices",
    "vector.store %n, %m[%i, %i] : memref<?x?xf32>, vector<4xi32>": "element type",
    "vector.maskedstore %m[%i, %i], %k, %u : memref<?x?xf32>, vector<4xi1>, vector<2xf32>": "the mask",
    "vector.transfer_read %m[%i, %i], %f {in_bounds = []} : memref<?x?xf32>, vector<4xf32>": "in_bounds",
    "vector.transfer_read %m[%i, %i], %f : memref<?x?xf32>, vector<1x1x4xf32>": "give a permutation_map",
    "vector.transfer_write %v, %m[%i, %i] {permutation_map = affine_map<(a, b) -> (0)>} : vector<4xf32>, memref<?x?xf32>": "of its own",
    "vector.constant_mask [5] : vector<4xi1>": "do not fit",
    "vector.create_mask %i : vector<2x4xi1>": "number of sizes",
    "vector.from_elements %f : vector<2xf32>": "number of elements",
    "vector.broadcast %u : vector<2xf32> to vector<2x4xf32>": "does not broadcast",
    "vector.extract %v[4] : f32 from vector<4xf32>": "outside",
    "vector.insert %f, %w[0] : f32 into vector<2x4xf32>": "the part",
    "vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>": "do not fit",
    "vector.insert_strided_slice %u, %v {offsets = [0], strides = [2]} : vector<2xf32> into vector<4xf32>": "stride must be 1",
    "vector.shuffle %u, %v [6] : vector<2xf32>, vector<4xf32>": "below 6",
    "vector.transpose %w, [1, 1] : vector<2x4xf32> to vector<4x4xf32>": "each axis",
    "vector.shape_cast %w : vector<2x4xf32> to vector<4xf32>": "as many elements",
    "vector.bitcast %v : vector<4xf32> to vector<4xi8>": "as many bits",
    "vector.reduction <xor>, %v : vector<4xf32> into f32": "does not combine",
    "vector.reduction <sum>, %v : vector<4xf32> into f32": "expected one of add",
    "vector.multi_reduction <add>, %w, %u [0] : vector<2x4xf32> to vector<2xf32>": "the result",
    f'vector.contract {{{DOT}, iterator_types = ["reduction"]}} %u, %v, %f : vector<2xf32>, vector<4xf32> into f32': "lengths 2 and 4",
    f'vector.contract {{{DOT}, iterator_types = ["parallel"]}} %v, %v, %f : vector<4xf32>, vector<4xf32> into f32': "needs a reduction",
    "vector.mask %k { vector.reduction <add>, %u : vector<2xf32> into f32 } : vector<4xi1> -> f32": "the mask",
    "vector.mask %k { arith.addf %v, %v : vector<4xf32> } : vector<4xi1> -> vector<4xf32>": "cannot mask",
    'vector.print %f : f32 str "text"': "printed alone",
}


@pytest.mark.parametrize(("line", "reason"), WRONG.items())
def test_a_wrong_op_is_refused_as_upstream_refuses_it(line, reason):
    text = f"func.func @f({ARGUMENTS}) {{\n{line}\nreturn\n}}"
    with pytest.raises(rt.ParseError, match=rf"(?s):2:\d+.*{reason}"):
        read_module(text)
    assert not upstream.accepts(text)
