func.func @all(%t: tensor<?x4xf32>, %m: memref<?x4xf32>, %u: memref<*xf32>, %i: index, %c: i1) {
  %0 = bufferization.to_tensor %m : memref<?x4xf32> to tensor<?x4xf32>
  %1 = bufferization.to_tensor %m restrict writable {note} : memref<?x4xf32> to tensor<?x4xf32>
  %2 = bufferization.to_tensor %u restrict : memref<*xf32> to tensor<*xf32>
  %3 = bufferization.to_buffer %t : tensor<?x4xf32> to memref<?x4xf32, strided<[?, ?], offset: ?>>
  %4 = bufferization.to_buffer %t read_only : tensor<?x4xf32> to memref<?x4xf32>
  %5 = bufferization.alloc_tensor(%i) {memory_space = 1 : i64} : tensor<?x4xf32>
  %6 = bufferization.alloc_tensor() copy(%t) : tensor<?x4xf32>
  %7 = bufferization.alloc_tensor(%i) size_hint=%i {note} : tensor<?x4xf32>
  %8 = bufferization.clone %m : memref<?x4xf32> to memref<?x?xf32>
  bufferization.dealloc
  bufferization.dealloc (%m : memref<?x4xf32>) if (%c)
  %9:2 = bufferization.dealloc (%m, %8 : memref<?x4xf32>, memref<?x?xf32>) if (%c, %c) retain (%4, %u : memref<?x4xf32>, memref<*xf32>) {note}
  %10 = bufferization.dealloc retain (%m : memref<?x4xf32>)
  bufferization.dealloc_tensor %5 : tensor<?x4xf32>
  %11 = bufferization.materialize_in_destination %t in %6 : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  bufferization.materialize_in_destination %t in restrict writable %m : (tensor<?x4xf32>, memref<?x4xf32>) -> ()
  return
}
