"""Text for large constants."""

import numpy as np

rng = np.random.default_rng(0)
NAMES = {"float32": "f32", "float64": "f64", "float16": "f16", "int32": "i32", "int8": "i8"}


def integers(*shape, dtype="f4"):
    """Small ones, whose sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


def dims(array):
    return "".join(f"{size}x" for size in array.shape) + NAMES[array.dtype.name]


def dense(array):
    return f'dense<"0x{array.tobytes().hex()}">'


def blobs(**arrays):
    entries = ", ".join(f'{name}: "0x40000000{a.tobytes().hex()}"' for name, a in arrays.items())
    return f"\n{{-# dialect_resources: {{ builtin: {{ {entries} }} }} #-}}"


def holding(holder, value, array):
    """A module whose `@f` gives `value`, which has the type of `array`, from this kind of op."""
    tensor, memref = f"tensor<{dims(array)}>", f"memref<{dims(array)}>"
    if holder == "arith":
        return f"func.func @f() -> {tensor} {{ %c = arith.constant {value} : {tensor}  return %c : {tensor} }}"
    if holder == "memref":
        return f"""memref.global "private" constant @g : {memref} = {value}
        func.func @f() -> {memref} {{ %c = memref.get_global @g : {memref}  return %c : {memref} }}"""
    if holder == "ml_program":
        return f"""ml_program.global private @g({value} : {tensor}) : {tensor}
        func.func @f() -> {tensor} {{ %c = ml_program.global_load_const @g : {tensor}  return %c : {tensor} }}"""
    rows, columns = array.shape
    element = NAMES[array.dtype.name]
    return f"""llvm.mlir.global internal constant @g({value} : {tensor}) : !llvm.array<{rows} x array<{columns} x {element}>>
    func.func @f() -> {tensor} {{
      %g = llvm.mlir.addressof @g : !llvm.ptr
      %t = tensor.generate {{ ^bb0(%i: index, %j: index):
        %row = arith.index_cast %i : index to i64
        %column = arith.index_cast %j : index to i64
        %p = llvm.getelementptr %g[%row, %column] : (!llvm.ptr, i64, i64) -> !llvm.ptr, !llvm.array<{columns} x {element}>
        %v = llvm.load %p : !llvm.ptr -> {element}
        tensor.yield %v : {element} }} : {tensor}
      return %t : {tensor} }}"""


def layers(values, rows, shape):
    """`@f` multiplies by the transpose of each square weight in turn."""
    weight, state = f"tensor<{shape}x{shape}xf32>", f"tensor<{rows}x{shape}xf32>"
    lines = [f"func.func @f(%x0: {state}) -> {state} {{", "%zero = arith.constant 0.0 : f32"]
    lines += ["%i = arith.constant 0 : index", f"%n = tensor.dim %x0, %i : {state}"]
    for n, value in enumerate(values):
        lines += [
            f"%w{n} = arith.constant {value} : {weight}",
            f"%e{n} = tensor.empty() : {weight}",
            f"%t{n} = linalg.transpose ins(%w{n} : {weight}) outs(%e{n} : {weight}) permutation = [1, 0]",
            f"%o{n} = tensor.splat %zero{'[%n]' * (rows == '?')} : {state}",
            f"%x{n + 1} = linalg.matmul ins(%x{n}, %t{n} : {state}, {weight}) outs(%o{n} : {state}) -> {state}",
        ]
    return "\n".join([*lines, f"return %x{len(values)} : {state}", "}"])
