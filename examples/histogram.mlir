// Counts how often each value occurs. A checked build fails on a value that has no bin.
func.func @histogram(%values: memref<?xi32>, %bins: index) -> memref<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %counts = memref.alloc(%bins) : memref<?xi32>
  linalg.fill ins(%zero : i32) outs(%counts : memref<?xi32>)
  %n = memref.dim %values, %c0 : memref<?xi32>
  scf.for %i = %c0 to %n step %c1 {
    %value = memref.load %values[%i] : memref<?xi32>
    %bin = arith.index_cast %value : i32 to index
    %old = memref.load %counts[%bin] : memref<?xi32>
    %new = arith.addi %old, %one : i32
    memref.store %new, %counts[%bin] : memref<?xi32>
  }
  return %counts : memref<?xi32>
}
