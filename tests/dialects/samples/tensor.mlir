func.func @elements(%t: tensor<?x4xf32>, %u: tensor<*xf32>, %z: tensor<f32>, %i: index, %f: f32, %at: tensor<5x1xindex>, %s: tensor<3x4xf32>) {
  %0 = tensor.empty(%i) {note} : tensor<?x4xf32>
  %1 = tensor.empty() : tensor<2xi1, "encoded">
  %2 = tensor.extract %t[%i, %i] : tensor<?x4xf32>
  %3 = tensor.extract %z[] {note} : tensor<f32>
  %4 = tensor.insert %f into %t[%i, %i] : tensor<?x4xf32>
  %5 = tensor.dim {note} %u, %i : tensor<*xf32>
  %6 = tensor.rank %u : tensor<*xf32>
  %7 = tensor.cast %t : tensor<?x4xf32> to tensor<3x?xf32>
  %8 = tensor.cast %u : tensor<*xf32> to tensor<3xf32>
  %9 = tensor.bitcast %t : tensor<?x4xf32> to tensor<?x4xi32>
  %10 = tensor.splat %f : tensor<2xf32>
  %11 = tensor.splat %f[%i] : tensor<?x2xf32>
  %12 = tensor.from_elements %f, %f : tensor<1x2xf32>
  %13 = tensor.from_elements : tensor<0xf32>
  %14 = tensor.generate %i {
  ^bb0(%a: index, %b: index):
    tensor.yield %f : f32
  } {note} : tensor<?x2xf32>
  %15 = tensor.generate {
  ^bb0(%a: index):
    tensor.yield %a : index
  } : tensor<2xindex>
  %16 = tensor.gather %s[%at] gather_dims([0]) : (tensor<3x4xf32>, tensor<5x1xindex>) -> tensor<5x1x4xf32>
  %17 = tensor.gather %s[%at] gather_dims([1]) unique : (tensor<3x4xf32>, tensor<5x1xindex>) -> tensor<5x3xf32>
  %18 = tensor.scatter %16 into %s[%at] scatter_dims([0]) unique : (tensor<5x1x4xf32>, tensor<3x4xf32>, tensor<5x1xindex>) -> tensor<3x4xf32>
  return
}

func.func @shapes(%t: tensor<?x4xf32>, %one: tensor<1x1xf32>, %i: index, %f: f32, %shape: tensor<2xi32>, %any: tensor<?xindex>) {
  %0 = tensor.extract_slice %t[%i, 0] [%i, 2] [1, 2] : tensor<?x4xf32> to tensor<?x2xf32>
  %1 = tensor.extract_slice %t[0, 0] [1, 4] [1, %i] {note} : tensor<?x4xf32> to tensor<4xf32>
  %2 = tensor.insert_slice %1 into %t[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into tensor<?x4xf32>
  %3 = tensor.collapse_shape %t [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %4 = tensor.collapse_shape %one [] : tensor<1x1xf32> into tensor<f32>
  %5 = tensor.expand_shape %t [[0], [1, 2]] output_shape [%i, 2, 2] : tensor<?x4xf32> into tensor<?x2x2xf32>
  %6 = tensor.expand_shape %4 [] output_shape [1] : tensor<f32> into tensor<1xf32>
  %7 = tensor.reshape %t(%shape) : (tensor<?x4xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %8 = tensor.reshape %t(%any) : (tensor<?x4xf32>, tensor<?xindex>) -> tensor<*xf32>
  %9 = tensor.pad %t low[%i, 1] high[0, 2] {
  ^bb0(%a: index, %b: index):
    tensor.yield %f : f32
  } : tensor<?x4xf32> to tensor<?x7xf32>
  %10 = tensor.pad %1 nofold low[0] high[%i] {
  ^bb0(%a: index):
    tensor.yield %f : f32
  } {note} : tensor<4xf32> to tensor<8xf32>
  %11 = tensor.concat dim(1) %t, %0 : (tensor<?x4xf32>, tensor<?x2xf32>) -> tensor<?x6xf32>
  %12 = scf.forall (%row) in (%i) shared_outs(%out = %t) -> (tensor<?x4xf32>) {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %1 into %out[%row, 0] [1, 4] [1, 1] : tensor<4xf32> into tensor<?x4xf32>
    }
  }
  return
}
