memref.global @total : memref<1xf64> = dense<0.0>

func.func @f(%x: tensor<?xf64>, %pair: tuple<i8, index>) -> (tensor<?xf64>, tuple<i8, index>) {
  %y = arith.addf %x, %x : tensor<?xf64>
  return %y, %pair : tensor<?xf64>, tuple<i8, index>
}

func.func @add(%x: memref<?xf64>, %i: index) -> f64 {
  %c0 = arith.constant 0 : index
  %total = memref.get_global @total : memref<1xf64>
  %old = memref.load %total[%c0] : memref<1xf64>
  %v = memref.load %x[%i] : memref<?xf64>
  %new = arith.addf %old, %v : f64
  memref.store %new, %total[%c0] : memref<1xf64>
  return %new : f64
}
