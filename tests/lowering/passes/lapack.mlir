// RUN: rt-types opt %s -p rt-convert-custom-calls,rt-link-custom-calls,rt-assign-layouts,rt-bufferize,rt-define-lapack | filecheck %s

// Upstream cannot read our layouts, and these matrices are column-major without one.
func.func private @potrf(tensor<?x1x1xf32> {rt.layout = "{2,1,0}"}) -> (tensor<?x1x1xf32> {rt.layout = "{2,1,0}"}, tensor<?xi32>)
    attributes {rt.custom_call = "lapack_spotrf_ffi", uplo = 76 : ui8}

func.func @f(%a: tensor<?x1x1xf32>) -> tensor<?xi32> {
  %l, %info = func.call @potrf(%a) : (tensor<?x1x1xf32>) -> (tensor<?x1x1xf32>, tensor<?xi32>)
  return %info : tensor<?xi32>
}

// The routine overwrites a copy, one matrix at a time. The last argument is the length of `uplo`.
// CHECK:      func.func private @lapack_spotrf_ffi(%[[A:\w+]]: memref<?x1x1xf32
// CHECK:        memref.copy %[[A]], %[[L:\w+]] :
// CHECK:        scf.for
// CHECK:          func.call @spotrf_
// CHECK:        func.return %[[L]],
// CHECK:      func.func private @spotrf_(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, index)
