// RUN: rt-types opt %s -p rt-allow-fastmath | filecheck %s

// Sums and products get two flags, and keep those that they have. Other ops get none.
// CHECK-LABEL: func.func @flags(
// CHECK-NEXT: arith.mulf %x, %x fastmath<reassoc,contract> : f32
// CHECK-NEXT: arith.addf %p, %x fastmath<reassoc,nnan,contract> : f32
// CHECK-NEXT: arith.divf %s, %x : f32
func.func @flags(%x: f32) -> f32 {
  %p = arith.mulf %x, %x : f32
  %s = arith.addf %p, %x fastmath<nnan> : f32
  %q = arith.divf %s, %x : f32
  return %q : f32
}
