"""Fits a tiny model through a kernel that has its own gradient, in JAX and in PyTorch."""

import jax
import numpy as np
import torch

import rt_types as rt

module = rt.compile("""
!rows = tensor<?x?xf32>

// x / (1 + |x|)
func.func @softsign(%x: !rows) -> !rows {
  %y = linalg.map ins(%x : !rows) outs(%x : !rows) (%v: f32, %unused: f32) {
    %one = arith.constant 1.0 : f32
    %size = math.absf %v : f32
    %divisor = arith.addf %one, %size : f32
    %result = arith.divf %v, %divisor : f32
    linalg.yield %result : f32
  }
  return %y : !rows
}

// g * (1 - |y|) ** 2, from the result y and its gradient g
func.func @softsign_backward(%y: !rows, %g: !rows) -> !rows {
  %x = linalg.map ins(%y, %g : !rows, !rows) outs(%y : !rows) (%v: f32, %w: f32, %unused: f32) {
    %one = arith.constant 1.0 : f32
    %size = math.absf %v : f32
    %rest = arith.subf %one, %size : f32
    %slope = arith.mulf %rest, %rest : f32
    %result = arith.mulf %w, %slope : f32
    linalg.yield %result : f32
  }
  return %x : !rows
}""")

STEPS, RATE = 200, 2.0
INPUTS = np.random.default_rng(0).standard_normal((64, 2), np.float32)
TRUTH = np.float32([[0.5], [-1.0]])
TARGETS = module.softsign(INPUTS @ TRUTH)


def like_first(x, *others):
    return x.shape


def train_in_jax():
    forward = rt.as_jax(module.softsign, like_first)
    backward = rt.as_jax(module.softsign_backward, like_first)
    softsign = jax.custom_vjp(forward)
    softsign.defvjp(lambda x: (forward(x),) * 2, lambda y, g: (backward(y, g),))

    def loss(weights):
        return ((softsign(INPUTS @ weights) - TARGETS) ** 2).mean()

    def step(_, weights):
        return weights - RATE * jax.grad(loss)(weights)

    return np.asarray(jax.lax.fori_loop(0, STEPS, step, np.zeros_like(TRUTH)))


def train_in_torch():
    softsign = rt.as_torch(module.softsign, like_first)
    backward = rt.as_torch(module.softsign_backward, like_first)
    softsign.register_autograd(
        lambda ctx, g: backward(*ctx.saved_tensors, g),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output),
    )
    inputs, targets = torch.from_numpy(INPUTS), torch.from_numpy(TARGETS)
    weights = torch.zeros(TRUTH.shape, requires_grad=True)
    optimizer = torch.optim.SGD([weights], RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(softsign(inputs @ weights), targets).backward()
        optimizer.step()
    return weights.detach().numpy()


for train in train_in_jax, train_in_torch:
    weights = train()
    print(f"{train.__name__}: {weights.ravel().round(3)}")
    np.testing.assert_allclose(weights, TRUTH, atol=1e-3)
