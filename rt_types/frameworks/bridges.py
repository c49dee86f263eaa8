"""`rt.as_jax` and `rt.as_torch`. Each imports its framework when it is called."""

from typing import Any

from rt_types.arguments import diagnosed
from rt_types.foreign.dynamo import untraced
from rt_types.frameworks import require
from rt_types.frameworks.operations import Operation, ResultShapes
from rt_types.runtime.functions import Function


@diagnosed
def as_jax(function: Function, result_shapes: ResultShapes | None = None) -> Function:
    """A module's function as a custom call of XLA, for use under `jax.jit`, `vmap` and `scan`.

    It gives the function's results, and then the new value of each argument that it writes. If a
    result has a dynamic size, `result_shapes` takes the arguments, of which it may read `shape` and
    `dtype`, and gives one shape, or one for each result.
    """
    operation = Operation(function, result_shapes, "JAX")
    require("jax", "rt.as_jax")
    from rt_types.frameworks.jax.custom_call import CustomCall

    return CustomCall(operation)


@untraced
@diagnosed
def as_torch(function: Function, result_shapes: ResultShapes | None = None) -> Any:
    """A module's function as a custom op of `torch.library`, which `torch.compile` can trace.

    It mutates the arguments that the function writes. `result_shapes` is as for `rt.as_jax`.
    """
    operation = Operation(function, result_shapes, "PyTorch")
    require("torch", "rt.as_torch")
    from rt_types.frameworks.torch.custom_op import custom_op

    return custom_op(operation)
