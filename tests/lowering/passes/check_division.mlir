// RUN: rt-types opt %s -p rt-check-division | filecheck %s

// CHECK-LABEL: @unsigned
// CHECK: %[[OK:.*]] = arith.cmpi ne, %b,
// CHECK-NEXT: rt.check %[[OK]], "arith.divui: division by zero"
// CHECK-NEXT: arith.divui %a, %b
func.func @unsigned(%a: i32, %b: i32) -> i32 {
  %q = arith.divui %a, %b : i32
  return %q : i32
}

// CHECK-LABEL: @signed
// CHECK: rt.check {{.*}}division by zero
// CHECK: rt.check {{.*}}by -1 overflows
// CHECK-NEXT: arith.remsi %a, %b
func.func @signed(%a: i8, %b: i8) -> i8 {
  %r = arith.remsi %a, %b : i8
  return %r : i8
}

// A constant divisor needs no check.
// CHECK-LABEL: @constant
// CHECK-NOT: rt.check
func.func @constant(%a: i32) -> i32 {
  %three = arith.constant 3 : i32
  %q = arith.divsi %a, %three : i32
  return %q : i32
}
