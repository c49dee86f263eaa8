// RUN: rt-types opt %s -p 'rt-lower{index_bits=32}' | filecheck %s

// After all passes no memref and no index is left, and a descriptor's numbers have the index's width.
// CHECK-LABEL: llvm.func internal @kernel.f(
// CHECK-SAME: %x.offset: i32
// CHECK-NOT: {{memref\.[a-z_]+ %|: index|scf\.|func\.}}
// CHECK: llvm.func @rt.alloc(
memref.global @z : memref<2xcomplex<f32>> = dense<[(1.0, 2.0), (3.0, 4.0)]>
memref.global "private" constant @at : memref<2xindex> = dense<[1, -1]>

func.func @f(%x: memref<?x?xui8>, %n: index, %half: f16) -> (memref<*xui8>, index, f16) {
  %c0 = arith.constant 0 : index
  %at = memref.get_global @at : memref<2xindex>
  %m = memref.load %at[%c0] : memref<2xindex>
  %y = memref.alloc(%m, %n) {alignment = 64} : memref<?x?xui8>
  memref.copy %x, %y : memref<?x?xui8> to memref<?x?xui8>
  %u = memref.cast %y : memref<?x?xui8> to memref<*xui8>
  %same = arith.cmpi eq, %m, %n : index
  cf.assert %same, "größe \"differs\""
  %f = func.constant @g : (f16) -> f16
  %r = func.call_indirect %f(%half) : (f16) -> f16
  cf.switch %n : index, [default: ^done(%m : index), 7: ^done(%n : index)]
^done(%k: index):
  return %u, %k, %r : memref<*xui8>, index, f16
}

func.func private @g(%x: f16) -> f16 {
  %r = math.erfc %x : f16
  return %r : f16
}
