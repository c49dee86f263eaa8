// RUN: rt-types opt %s --map '!db.cursor=!llvm.ptr' -p rt-convert-types | filecheck %s

// A tuple becomes its members, and the casts that took it apart are gone.
// CHECK: func.func @second(%{{.*}}: !llvm.ptr, %[[N:.*]]: i64) -> i64
// CHECK-NEXT: func.return %[[N]] : i64
func.func @second(%pair: tuple<!db.cursor, i64>) -> i64 {
  %cursor, %n = builtin.unrealized_conversion_cast %pair : tuple<!db.cursor, i64> to !db.cursor, i64
  return %n : i64
}
