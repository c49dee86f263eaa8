// RUN: rt-types opt %s -p rt-legalize | filecheck %s

// A helper that no func.func reaches is dropped.
// CHECK-NOT: @unused
llvm.func @unused() {
  llvm.return
}

// The others become private functions of `arith` and `math` ops, without their no-wrap flags.
// CHECK-LABEL: func.func private @helper(
// CHECK-NEXT: [[SUM:%.*]] = arith.addi %x, %x : i32
// CHECK-NEXT: [[BITS:%.*]] = math.ctpop [[SUM]]
// CHECK-NEXT: func.return [[BITS]]
llvm.func @helper(%x: i32) -> i32 {
  %sum = llvm.add %x, %x overflow<nsw> : i32
  %bits = llvm.intr.ctpop(%sum) : (i32) -> i32
  llvm.return %bits : i32
}

// CHECK-LABEL: func.func @caller(
// CHECK-NEXT: func.call @helper(%x)
func.func @caller(%x: i32) -> i32 {
  %r = llvm.call @helper(%x) : (i32) -> i32
  return %r : i32
}

// A cast that changes only the signedness of a vector is a bitcast.
// CHECK-LABEL: func.func @signedness(
// CHECK-NEXT: vector.bitcast %v : vector<4xui8> to vector<4xi8>
func.func @signedness(%v: vector<4xui8>) -> vector<4xi8> {
  %r = builtin.unrealized_conversion_cast %v : vector<4xui8> to vector<4xi8>
  return %r : vector<4xi8>
}
