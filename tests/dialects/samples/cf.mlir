func.func @all(%c: i1, %i: i32, %x: index, %b: i8) {
  cf.assert %c, "caf\C3\A9\n" {note}
  cf.br ^weighted {note}
^weighted:
  cf.cond_br %c weights([1, 2]), ^hinted, ^passing(%i, %x : i32, index) {note}
^hinted:
  cf.cond_br %c, ^bytes, ^lonely {branch_weights = array<i32: 3, 4>}
^passing(%p: i32, %q: index):
  cf.switch %p : i32, [default: ^passing(%i, %q : i32, index), -1: ^end, 0x10: ^passing(%p, %x : i32, index)] {note}
^bytes:
  cf.switch %b : i8, [default: ^end, 255: ^lonely, -128: ^end]
^lonely:
  cf.switch %c : i1, [default: ^end]
^end:
  return
}
