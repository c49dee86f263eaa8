// RUN: rt-types opt %s -p rt-lower-linalg,rt-split-functions | filecheck %s

// A fill of this type is a nest of 22 loops.
!deep = memref<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>

// Up to 64 loops stay in their function.
// CHECK-LABEL: func.func @small(
// CHECK-NOT: func.call
// CHECK: func.return
func.func @small(%m: !deep, %x: f32) {
  linalg.fill ins(%x : f32) outs(%m : !deep)
  linalg.fill ins(%x : f32) outs(%m : !deep)
  return
}

// With more, each nest becomes a function that LLVM may not inline.
// CHECK-LABEL: func.func @large(
// CHECK-NOT: scf.for
// CHECK: func.call [[FIRST:@part[^(]*]](%x, %m)
// CHECK-NOT: scf.for
// CHECK: func.return
// CHECK: func.func private [[FIRST]]({{.*}}no_inline
func.func @large(%m: !deep, %x: f32) {
  linalg.fill ins(%x : f32) outs(%m : !deep)
  linalg.fill ins(%x : f32) outs(%m : !deep)
  linalg.fill ins(%x : f32) outs(%m : !deep)
  return
}
