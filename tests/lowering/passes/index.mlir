// RUN: rt-types opt %s -p rt-lower-index{index_bits=32} | filecheck %s

// The size of an index is the target's, and poison is zero.
// CHECK-LABEL: func.func @f(
// CHECK-NEXT: %bits = arith.constant 32 : index
// CHECK-NEXT: %words = arith.ceildivui %n, %bits
// CHECK-NEXT: %any = arith.constant 0 : index
// CHECK-NEXT: %more = arith.cmpi sgt, %words, %any
func.func @f(%n: index) -> i1 {
  %bits = index.sizeof
  %words = index.ceildivu %n, %bits
  %any = ub.poison : index
  %more = index.cmp sgt(%words, %any)
  return %more : i1
}
