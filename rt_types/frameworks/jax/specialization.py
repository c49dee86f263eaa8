"""A JAX function compiled for one set of types, and the conversions of its leaves."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import subjaxprs

from rt_types.errors import CompileError
from rt_types.frameworks.jax.custom_call import TARGETS
from rt_types.runtime.call.tuples import as_returned
from rt_types.runtime.functions import Function, plan_of
from rt_types.runtime.module import compile

_CALLBACKS = ("xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback")
_TOKEN = np.zeros(0, bool)


def physical(leaf: Any, type: Any) -> Any:
    """A key is passed as its bits, and an array of `float0`, which has none, as Booleans."""
    if not isinstance(type.dtype, np.dtype):
        return jax.random.key_data(leaf)
    return np.zeros(type.shape, bool) if type.dtype == jax.dtypes.float0 else leaf


def _own(array: Any) -> Any:
    """A read-only result views an argument or a constant."""
    return array if array.flags.writeable else array.copy()


def _finisher(type: Any, may_view: bool) -> Callable[[Any], Any] | None:
    if not isinstance(type.dtype, np.dtype):
        return lambda bits: jax.random.wrap_key_data(bits.copy(), impl=type.dtype._impl)
    if type.dtype == jax.dtypes.float0:
        return lambda _: np.zeros(type.shape, type.dtype)
    return _own if may_view else None


def _call_back(callbacks: Sequence[Function], *operands: Any, index: int) -> Any:
    return as_returned(callbacks[index](*operands))


def _operations_in(jaxpr: Any) -> dict[str, Function]:
    """The handlers for its calls of what `rt.as_jax` has made."""
    found, seen, pending = dict[str, Function](), {jaxpr}, [jaxpr] if TARGETS else []
    while pending:
        names = (equation.params.get("target_name") for equation in pending[-1].eqns)
        found |= {name: TARGETS[name] for name in names if name in TARGETS}
        inner = set(subjaxprs(pending.pop())) - seen
        seen |= inner
        pending += inner
    return found


class Specialization:
    def __init__(self, traced: Any, types: Sequence[Any], options: Mapping[str, Any]) -> None:
        """`types` are those of the arguments' leaves, and `options` those of `rt.compile`."""
        outputs = traced.jaxpr.out_avals
        for type in *outputs, *map(jax.typeof, traced.jaxpr.consts):
            if not isinstance(type, jax.core.ShapedArray):
                raise CompileError(
                    f"{traced.fun_name} returns or closes over a {type}, which is no array\n"
                    "note: pass arrays in, and return arrays"
                )
        lowered = traced.lower(lowering_platforms=("cpu",))
        handlers = _operations_in(traced.jaxpr.jaxpr)
        if callbacks := lowered._lowering.compile_args.get("host_callbacks"):
            handlers |= dict.fromkeys(_CALLBACKS, partial(_call_back, callbacks))
        if handlers:
            options = {**options, "custom_calls": handlers | dict(options["custom_calls"] or {})}
        self._main = compile(lowered, **options)["main"]
        plan = plan_of(self._main)

        # Before the leaves stand the tokens of ordered effects, and any constants that JAX hoists.
        self._token_count = len(lowered._lowering.compile_args.get("ordered_effects", ()))
        constants = map(np.asarray, getattr(lowered._lowering, "const_args", ()))
        self._leading = (*[_TOKEN] * self._token_count, *constants)
        self._dtypes = [t.dtype if isinstance(t.dtype, np.dtype) else None for t in types]
        results = plan.results[self._token_count :]
        finishers = map(_finisher, outputs, (bool(result.viewed) for result in results))
        self._finishers = [(i, finish) for i, finish in enumerate(finishers) if finish]
        self._tree, self._result_count = lowered.out_tree, len(plan.results)
        self.has_effects = bool(traced.jaxpr.effects)
        self.last_use = 0

    def function_on(self, leaves: Sequence[Any]) -> Function:
        """The function for physical leaves of the same Python types and dtypes as these."""
        casts = [
            (i, None if dtype == jax.dtypes.float0 else dtype)
            for i, (leaf, dtype) in enumerate(zip(leaves, self._dtypes, strict=True))
            if type(leaf) is not np.ndarray or leaf.dtype != dtype
        ]
        main, leading, finishers = self._main, self._leading, self._finishers
        count, start, unflatten = self._result_count, self._token_count, self._tree.unflatten
        flat_tree = jax.tree.structure((0,) * count if count > 1 else 0 if count else None)
        is_finished = self._tree == flat_tree and not finishers
        if is_finished and not (casts or leading):
            return main

        def call(*given: Any) -> Any:
            values = [*given]
            for i, dtype in casts:
                values[i] = np.asarray(values[i], dtype)
            results = main(*leading, *values)
            if is_finished:
                return results
            results = [*results] if count > 1 else [results] * count
            del results[:start]
            for i, finish in finishers:
                results[i] = finish(results[i])
            return unflatten(results)

        return call
