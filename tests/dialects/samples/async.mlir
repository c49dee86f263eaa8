async.func private @declared(f32 {test.note}) -> !async.token

async.func @twice(%f: f32) -> (!async.token, !async.value<f32>) attributes {note} {
  %sum = arith.addf %f, %f : f32
  return %sum : f32
}

async.func @wait(%token: !async.token) -> !async.token {
  async.await %token : !async.token
  async.return
}

func.func @all(%f: f32, %i: index) -> f32 {
  %t0 = async.execute { async.yield }
  %t1, %v1 = async.execute [%t0] -> !async.value<f32> {
    async.yield %f : f32
  }
  %t2, %v2:2 = async.execute [%t0, %t1] (%v1 as %x: !async.value<f32>) -> (!async.value<f32>, !async.value<index>) attributes {note} {
    async.yield %x, %i : f32, index
  }
  %group = async.create_group %i : !async.group
  %0 = async.add_to_group %t2, %group : !async.token
  %1 = async.add_to_group %v1, %group : !async.value<f32> {note}
  async.await_all %group
  async.await %t1 : !async.token {note}
  %t3, %v3 = async.call @twice(%f) : (f32) -> (!async.token, !async.value<f32>)
  %2 = async.await %v3 : !async.value<f32>
  return %2 : f32
}
