// RUN: rt-types opt %s -p rt-lower-ml-program | filecheck %s

// Only the global that is stored to needs memory.
// CHECK-NOT: scale
// CHECK: memref.global{{.*}}total{{.*}}memref<i32>
ml_program.global private @scale(dense<[2, 3]> : tensor<2xi32>) : tensor<2xi32>
ml_program.global private mutable @total(7 : i32) : i32

// The other becomes a constant at each load, which fusion can see through.
// CHECK-LABEL: func.func @constant(
// CHECK-NEXT: arith.constant dense<[2, 3]> : tensor<2xi32>
func.func @constant() -> tensor<2xi32> {
  %s = ml_program.global_load_const @scale : tensor<2xi32>
  return %s : tensor<2xi32>
}

// A scalar variable is a memref of rank 0.
// CHECK-LABEL: func.func @exchange(
// CHECK-NEXT: [[FROM:%.*]] = memref.get_global @total
// CHECK-NEXT: memref.load [[FROM]][]
// CHECK-NEXT: [[TO:%.*]] = memref.get_global @total
// CHECK-NEXT: memref.store %new, [[TO]][]
func.func @exchange(%new: i32) -> i32 {
  %old = ml_program.global_load @total : i32
  ml_program.global_store @total = %new : i32
  return %old : i32
}
