// RUN: rt-types opt %s -p rt-lower-signatures | filecheck %s

// A ranked memref arrives as 3 + 2 * rank slots, which are packed in the same order.
// CHECK-LABEL: llvm.func @ranked(
// CHECK-SAME: %m.allocated: !llvm.ptr, %m.aligned: !llvm.ptr, %m.offset: i64, %m.sizes0: i64, %m.strides0: i64)
// CHECK: llvm.insertvalue %m.allocated, %{{.*}}[0]
// CHECK-NEXT: llvm.insertvalue %m.aligned, %{{.*}}[1]
// CHECK-NEXT: llvm.insertvalue %m.offset, %{{.*}}[2]
// CHECK-NEXT: llvm.insertvalue %m.sizes0, %{{.*}}[3, 0]
// CHECK-NEXT: [[WHOLE:%.*]] = llvm.insertvalue %m.strides0, %{{.*}}[4, 0]
// CHECK-NEXT: llvm.return [[WHOLE]]
func.func @ranked(%m: memref<?xf32>) -> memref<?xf32> {
  return %m : memref<?xf32>
}

// Several results share one frame. An index is an integer, and signedness goes.
// CHECK-LABEL: llvm.func internal @frame(%i: i64, %u: i8) -> !llvm.struct<(i8, i64)>
// CHECK: llvm.insertvalue %u, %{{.*}}[0]
// CHECK-NEXT: llvm.insertvalue %i, %{{.*}}[1]
func.func private @frame(%i: index, %u: ui8) -> (ui8, index) {
  return %u, %i : ui8, index
}

// A caller unrolls the descriptor again; an unranked one has two slots.
// CHECK-LABEL: llvm.func @outside(i64, !llvm.ptr)
// CHECK-LABEL: llvm.func @caller(
// CHECK: [[RANK:%.*]] = llvm.extractvalue %{{.*}}[0]
// CHECK-NEXT: [[POINTER:%.*]] = llvm.extractvalue %{{.*}}[1]
// CHECK-NEXT: llvm.call @outside([[RANK]], [[POINTER]])
func.func private @outside(memref<*xf32>)
func.func @caller(%u: memref<*xf32>) {
  func.call @outside(%u) : (memref<*xf32>) -> ()
  return
}
