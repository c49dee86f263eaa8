func.func private @declared(i32 {test.a}) -> (i32 {test.b = 1})

func.func nested @all(%i: i32 {test.a}) -> ((i32) -> i32) attributes {no_inline, llvm.emit_c_interface} {
  %0 = func.call @declared(%i) {no_inline, note} : (i32) -> i32
  %1 = call @declared(%i) {arg_attrs = [{test.a}], res_attrs = [{test.b}]} : (i32) -> i32
  %f = func.constant {note} @declared : (i32) -> i32
  %2 = func.call_indirect %f(%i) {arg_attrs = [{test.a}], note} : (i32) -> i32
  return {note} %f : (i32) -> i32
}

func.func @unnamed(i32) {
^bb0(%i: i32):
  return
}
