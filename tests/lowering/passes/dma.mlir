// RUN: rt-types opt %s -p rt-lower-dma | filecheck %s

// A transfer is a loop that checks both sides, and the wait for it is dropped.
// CHECK-LABEL: func.func @transfer(
// CHECK: scf.for %{{.*}} to %n
// CHECK: rt.check {{.*}} reaches element
// CHECK: [[VALUE:%.*]] = memref.load %from[
// CHECK: rt.check {{.*}} reaches element
// CHECK: memref.store [[VALUE]], %to[
// CHECK-NEXT: }
// CHECK-NEXT: func.return
func.func @transfer(%from: memref<?xf32>, %to: memref<?xf32, 1>, %tag: memref<1xi32>, %n: index) {
  %c0 = arith.constant 0 : index
  memref.dma_start %from[%c0], %to[%c0], %n, %tag[%c0]
      : memref<?xf32>, memref<?xf32, 1>, memref<1xi32>
  memref.dma_wait %tag[%c0], %n : memref<1xi32>
  return
}
