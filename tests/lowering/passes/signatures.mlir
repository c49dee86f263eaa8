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

// A descriptor that nothing uses whole is never packed. An unranked one has two slots.
// CHECK-LABEL: llvm.func @outside(i64, !llvm.ptr)
// CHECK-LABEL: llvm.func @caller(
// CHECK-NEXT: llvm.call @outside(%u.rank, %u.descriptor)
func.func private @outside(memref<*xf32>)
func.func @caller(%u: memref<*xf32>) {
  func.call @outside(%u) : (memref<*xf32>) -> ()
  return
}

// A field that is no single slot still comes from the packed descriptor.
// CHECK-LABEL: llvm.func @fields(
// CHECK: [[WHOLE:%.*]] = llvm.insertvalue %x.strides0, %{{.*}}[4, 0]
// CHECK-NEXT: [[SIZES:%.*]] = llvm.extractvalue [[WHOLE]][3]
// CHECK: llvm.insertvalue %x.offset, %{{.*}}[0]
// CHECK-NEXT: llvm.insertvalue [[SIZES]], %{{.*}}[1]
!descriptor = !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
func.func @fields(%x: memref<?xf32>) -> (i64, !llvm.array<1 x i64>) {
  %d = builtin.unrealized_conversion_cast %x : memref<?xf32> to !descriptor
  %offset = llvm.extractvalue %d[2] : !descriptor
  %sizes = llvm.extractvalue %d[3] : !descriptor
  return %offset, %sizes : i64, !llvm.array<1 x i64>
}
