// RUN: rt-types opt %s -p rt-lower-memrefs | filecheck %s

// What the body captures goes through the environment, and arithmetic on constants is done anew.
// CHECK-LABEL: func.func @capture(
// CHECK: [[ENVIRONMENT:%.*]] = llvm.alloca
// CHECK: llvm.store %x, [[ENVIRONMENT]]
// CHECK: func.constant @closure.0
// CHECK: func.return %{{.*}}, [[ENVIRONMENT]]
// CHECK: func.func private @closure.0([[FIELDS:%.*]]: !llvm.ptr, %out: !llvm.ptr)
// CHECK-NEXT: [[X:%.*]] = llvm.load [[FIELDS]]
// CHECK-NEXT: [[NARROW:%.*]] = arith.constant 2 : i32
// CHECK-NEXT: [[TWO:%.*]] = arith.extsi [[NARROW]]
// CHECK-NEXT: arith.muli [[X]], [[TWO]]
func.func @capture(%x: i64) -> (!llvm.ptr, !llvm.ptr) {
  %narrow = arith.constant 2 : i32
  %two = arith.extsi %narrow : i32 to i64
  %code, %environment = "rt.closure"() ({
  ^bb0(%out: !llvm.ptr):
    %y = arith.muli %x, %two : i64
    llvm.store %y, %out : i64, !llvm.ptr
  }) : () -> (!llvm.ptr, !llvm.ptr)
  return %code, %environment : !llvm.ptr, !llvm.ptr
}
