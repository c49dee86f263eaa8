// RUN: rt-types opt %s -p rt-check-lowered | filecheck %s

// A module of ops that the emitter knows is accepted, and left as it is.
// CHECK-LABEL: llvm.func @f(
// CHECK-NEXT:    %[[Y:.*]] = math.sqrt %x : f32
// CHECK-NEXT:    llvm.return %[[Y]] : f32
llvm.func @f(%x: f32) -> f32 {
  %y = math.sqrt %x : f32
  llvm.return %y : f32
}
