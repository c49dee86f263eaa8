// RUN: rt-types opt %s -p 'rt-outline-repeats{min_ops=1}' | filecheck %s

!t = tensor<16x16xf32>

// Each product and its epilogue is a group. The third differs from the others in a constant's sign.
// CHECK-LABEL: func.func @layers
// CHECK: %[[FIRST:.*]] = func.call @outlined.0(%x, %v)
// CHECK-NEXT: %[[SECOND:.*]] = func.call @outlined.0(%[[FIRST]], %w)
// CHECK-NEXT: linalg.matmul ins(%[[SECOND]], %w
// CHECK: func.func private @outlined.0({{.*}}no_inline
// CHECK-NEXT: arith.constant dense<0.0
// CHECK-NEXT: linalg.matmul
// CHECK-NEXT: arith.maximumf
// CHECK-NEXT: func.return
func.func @layers(%x: !t, %v: !t, %w: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %negative = arith.constant dense<-0.0> : !t
  %p = linalg.matmul ins(%x, %v : !t, !t) outs(%zero : !t) -> !t
  %a = arith.maximumf %p, %zero : !t
  %q = linalg.matmul ins(%a, %w : !t, !t) outs(%zero : !t) -> !t
  %b = arith.maximumf %q, %zero : !t
  %r = linalg.matmul ins(%b, %w : !t, !t) outs(%negative : !t) -> !t
  %c = arith.maximumf %r, %negative : !t
  return %c : !t
}
