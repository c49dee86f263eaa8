// The release 1f80204 built released_library.ll from this, and ignored both attributes.
module attributes {dlti.dl_spec = #dlti.dl_spec<index = 32 : i32>} {
  func.func @size(%x: memref<?x?xi64>) -> index {
    %one = arith.constant 1 : index
    %n = memref.dim %x, %one : memref<?x?xi64>
    return %n : index
  }
  func.func @second(%x: memref<i64>, %y: memref<i64>) -> i64 attributes {llvm.bareptr} {
    %v = memref.load %y[] : memref<i64>
    return %v : i64
  }
}
