// RUN: rt-types opt %s -p rt-results-to-outs | filecheck %s

// The result is the out itself if that has the right size. Only another one is copied.
// CHECK-LABEL: func.func private @f.body(
// CHECK-SAME: %n: index, %[[GIVEN:.*]]: memref<?xf32>)
// CHECK: scf.yield %[[GIVEN]]
// CHECK-NEXT: } else {
// CHECK-NEXT: memref.alloc(%n)
// CHECK-LABEL: func.func @f(
// CHECK-SAME: %n: index, %[[OUT:.*]]: memref<?xf32>)
// CHECK-NEXT: %[[RESULT:.*]], %{{.*}} = func.call @f.body(%n, %[[OUT]])
// CHECK: rt.check {{.*}}but its out has size
// CHECK: } else {
// CHECK-NEXT: memref.copy %[[RESULT]], %[[OUT]]
func.func @f(%n: index) -> (memref<?xf32>, index) {
  %m = memref.alloc(%n) : memref<?xf32>
  return %m, %n : memref<?xf32>, index
}

// CHECK-LABEL: @scalar(%n: index) -> index
// CHECK-NEXT: func.return %n
func.func @scalar(%n: index) -> index {
  return %n : index
}
