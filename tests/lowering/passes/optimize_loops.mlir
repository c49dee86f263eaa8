// RUN: rt-types opt %s -p rt-optimize-loops | filecheck %s

#tiles = affine_map<(i, j) -> (i floordiv 8, j floordiv 32, i mod 8, j mod 32)>
!columns = memref<40x50xf32, strided<[1, 40]>>

// The loops are interchanged and collapsed into one over all 2,000 contiguous elements. A single
// memref with static strides needs no check, so the original nest is gone.
// CHECK-LABEL: func.func @collapse(
// CHECK-NOT: scf.if
// CHECK: [[ALL:%.*]] = arith.constant 2000 : index
// CHECK: scf.for [[I:%.*]] = %{{.*}} to [[ALL]]
// CHECK-NEXT: "rt.store"(%x, %m, [[I]])
// CHECK-NEXT: } {rt.independent}
// CHECK-NEXT: func.return
func.func @collapse(%m: !columns, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c40 = arith.constant 40 : index
  %c50 = arith.constant 50 : index
  scf.for %i = %c0 to %c40 step %c1 {
    scf.for %j = %c0 to %c50 step %c1 {
      memref.store %x, %m[%i, %j] : !columns
    }
  }
  return
}

// Two arguments may alias, so their addresses are compared. The optimised version tells LLVM that
// the load is outside the store's scope, and the original loop is the fallback.
// CHECK-LABEL: func.func @alias_check(
// CHECK: "rt.address"(%from,
// CHECK: "rt.address"(%to,
// CHECK: scf.if
// CHECK: "rt.load"(%from, %{{.*}}) {rt.noalias_scopes = array<i64: 0>
// CHECK: "rt.store"(%{{.*}}, %to, %{{.*}}) {rt.alias_scopes = array<i64: 0>
// CHECK: } else {
// CHECK-NEXT: scf.for %i = %c0 to %n
// CHECK-NEXT: memref.load %from[%i]
func.func @alias_check(%from: memref<?xf64>, %to: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %wide = memref.load %from[%i] : memref<?xf64>
    %x = arith.truncf %wide : f64 to f32
    memref.store %x, %to[%i] : memref<?xf32>
  }
  return
}

// The loops are tiled as the memref is, so there are four, and the innermost has a stride of 1.
// CHECK-LABEL: func.func @tiling(
// CHECK: scf.for
// CHECK: scf.for
// CHECK: scf.for
// CHECK: scf.for [[COLUMN:%[0-9]+]] =
// CHECK-NEXT: [[AT:%.*]] = arith.addi %{{.*}}, [[COLUMN]]
// CHECK-NEXT: "rt.store"(%x, %m, [[AT]])
func.func @tiling(%m: memref<64x64xf32, #tiles>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %c64 step %c1 {
    scf.for %j = %c0 to %c64 step %c1 {
      memref.store %x, %m[%i, %j] : memref<64x64xf32, #tiles>
    }
  }
  return
}

// This loop carries a sum and may start inside a tile, so it is only split. Each segment ends at
// the edge of a tile, and its body has no division.
// CHECK-LABEL: func.func @splitting(
// CHECK: scf.while
// CHECK: arith.minui
// CHECK: scf.for
// CHECK-NOT: arith.{{div|rem|shr}}
// CHECK: "rt.load"(%m,
func.func @splitting(%m: memref<64x64xf32, #tiles>, %from: index, %to: index, %x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %sum = scf.for %j = %from to %to step %c1 iter_args(%s = %x) -> f32 {
    %y = memref.load %m[%c1, %j] : memref<64x64xf32, #tiles>
    %t = arith.addf %s, %y : f32
    scf.yield %t : f32
  }
  return %sum : f32
}

// Each iteration reads what the last one wrote, so the loop stays as it is.
// CHECK-LABEL: func.func @dependence(
// CHECK-NOT: rt.
// CHECK: memref.store %x, %m[%i]
func.func @dependence(%m: memref<?xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  scf.for %i = %c1 to %n step %c1 {
    %before = arith.subi %i, %c1 : index
    %x = memref.load %m[%before] : memref<?xf32>
    memref.store %x, %m[%i] : memref<?xf32>
  }
  return
}

// So does a loop that is too short to repay the time to compile it, even if its bound is a `dim`.
// CHECK-LABEL: func.func @short(
// CHECK-NOT: rt.
// CHECK: memref.store %x, %m[%i]
func.func @short(%m: memref<9xf32>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %m, %c0 : memref<9xf32>
  scf.for %i = %c0 to %n step %c1 {
    memref.store %x, %m[%i] : memref<9xf32>
  }
  return
}
