// RUN: rt-types opt %s -p rt-emulate-floats | filecheck %s

// CHECK-LABEL: func.func @small(
// CHECK: func.call @rt.decode_float(
// CHECK: arith.addf %{{.*}}, %{{.*}} : f64
// CHECK: func.call @rt.encode_float(
// CHECK: arith.bitcast %{{.*}} : i8 to f8E5M2
func.func @small(%x: f8E5M2) -> f8E5M2 {
  %r = arith.addf %x, %x : f8E5M2
  return %r : f8E5M2
}

// CHECK-LABEL: func.func @native(
// CHECK-NEXT: arith.truncf %x : f32 to f16
func.func @native(%x: f32) -> f16 {
  %r = arith.truncf %x : f32 to f16
  return %r : f16
}
