// In the manner of JAX's and torch-mlir's output: no body here can be parsed.
#loc1 = loc("x")
#map = affine_map<(d0) -> (d0)>
!rows = tensor<2x?xf32>
module @jit_f attributes {mhlo.num_partitions = 1 : i32, jax.note = "a } in a string"} {
  sdy.mesh @mesh = <["x"=2]> loc(#loc)
  ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
  func.func public @main(%arg0: !rows {mhlo.sharding = "{devices=[2,1]<=[2]}", sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>} loc("x"),
                         %arg1: tensor<i1> loc(#loc9)) -> (tensor<2xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.add across dimensions = [1] : (!rows, tensor<f32>) -> tensor<2xf32> loc(#loc9)
    %1 = stablehlo.while(%it = %0) : tensor<2xf32>
     cond { stablehlo.return %arg1 : tensor<i1> } do { // A } in a comment.
      stablehlo.return %it : tensor<2xf32>
    } loc(#loc9)
    return %1 : tensor<2xf32> loc(#loc)
  } loc(#loc)
  func.func @forward(%arg0: !torch.vtensor<[3,?],f32>) -> !torch.vtensor<[3,?],f32> {
    %0 = torch.aten.relu %arg0 : !torch.vtensor<[3,?],f32> -> !torch.vtensor<[3,?],f32>
    return %0 : !torch.vtensor<[3,?],f32>
  }
  func.func private @tokens(!stablehlo.token)
  func.func private @broken(memref<-1xf32>)
  "func.func"() <{function_type = (i8) -> (i8, f64), sym_name = "generic"}> ({
  ^bb0(%x: i8):
    "their.return"(%x) : (i8) -> ()
  }) : () -> ()
} loc(#loc)
#loc = loc(unknown)
#loc9 = loc(callsite(#loc1 at "f.py":3:1 to :9))
{-# dialect_resources: { builtin: { weights: "0x040000000000803F" } } #-}
