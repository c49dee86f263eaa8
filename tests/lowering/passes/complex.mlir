// RUN: rt-types opt %s -p rt-lower-complex | filecheck %s

// A number that only complex ops use is never packed.
// CHECK-LABEL: func.func @inside(
// CHECK-NEXT: [[RE:%.*]] = arith.addf %x, %x fastmath<contract>
// CHECK-NEXT: arith.addf %y, %y fastmath<contract>
// CHECK-NEXT: return [[RE]]
func.func @inside(%x: f32, %y: f32) -> f32 {
  %z = complex.create %x, %y : complex<f32>
  %twice = complex.add %z, %z fastmath<contract> : complex<f32>
  %re = complex.re %twice : complex<f32>
  return %re : f32
}

// One that comes in or goes out is a struct.
// CHECK-LABEL: func.func @across(
// CHECK: [[IM:%.*]] = llvm.extractvalue %{{.*}}[1] : !llvm.struct<(f64, f64)>
// CHECK: [[NEGATED:%.*]] = arith.negf [[IM]]
// CHECK: llvm.insertvalue [[NEGATED]], %{{.*}}[1]
func.func @across(%z: complex<f64>) -> complex<f64> {
  %r = complex.conj %z : complex<f64>
  return %r : complex<f64>
}
