"""The function that `rt.jit` gives: it finds the specialization for a call, or makes one.

    native code looks up the arguments' signature in an index ---------------------> the call
       `-- a miss --> pytrees are flattened, and looked up there too --------------------^
              `-- a miss --> slow path: JAX's types of the leaves --> cache or compile --'

The index is emptied at each compilation. So whatever is still in use comes through the slow path
again, which keeps the cache's order of use.
"""

import inspect
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from functools import update_wrapper
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakValueDictionary

import jax
import numpy as np
from jax._src.array import ArrayImpl
from jax._src.config import trace_context
from jax._src.core import trace_state_clean
from jax.tree_util import default_registry

from rt_types.abi.targets import find_target
from rt_types.arguments import shown
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.frameworks.jax.specialization import Specialization, physical
from rt_types.locking import LOCK, once
from rt_types.native.cpython.objects import Kernel, offsets
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.functions import Function
from rt_types.runtime.jit import cpython, support
from rt_types.runtime.pickling.handler_pickles import packed, packed_handlers
from rt_types.runtime.pickling.restoring import MAX_KEPT

MAX_SPECIALIZATIONS = 128
_MAX_INDEXED = 1024
_IMPORTS = {"Array": ArrayImpl, "aval": sys.intern("aval"), "trace_context": trace_context}

_Static = tuple[int | str, type, Any]
"""A static argument's position or name, its type and its value. So 1 is not 1.0, as in JAX."""

_clock = itertools.count()
_pickled: "WeakValueDictionary[str, Jitted]" = WeakValueDictionary()
_unpickled: "deque[Jitted]" = deque(maxlen=MAX_KEPT)
"""A worker drops a function after each task. These outlive that, with their code."""


def _no_signature(*leaves: object) -> None:
    """Stands in until the first call, and for good if native code cannot read NumPy's arrays."""


@once
def _native_code() -> tuple[Function, int]:
    """The function `signature`, and the address of `dispatch`."""
    imports = {f"jax.{name}": id(value) for name, value in _IMPORTS.items()}
    found = support.load("cpython.dispatch", imports | cpython.imports(find_target()))
    kernel = Kernel("signature", None, None, int)
    return cpython.native_function("", found["py.signature"], kernel), found["py.dispatch"]


def _is_plain(leaf: object) -> bool:
    """Whether its signature tells all that JAX would make of it."""
    if type(leaf) in (np.ndarray, ArrayImpl):
        return bool(leaf.dtype != jax.dtypes.float0)  # type: ignore[attr-defined]
    is_numpys = isinstance(leaf, np.generic) and type(leaf) is leaf.dtype.type
    return is_numpys or type(leaf) in (bool, int, float, complex)


def _in_native_order(leaf: Any) -> Any:
    """JAX refuses the other order of bytes."""
    is_swapped = type(leaf) is np.ndarray and not leaf.dtype.isnative
    return leaf.view(leaf.dtype.newbyteorder()) if is_swapped else leaf


def _example(leaf: Any, type: Any) -> Any:
    """What to trace with. JAX would lower the function for the devices of its arrays."""
    if isinstance(leaf, jax.Array) and [device.platform for device in leaf.devices()] != ["cpu"]:
        return jax.ShapeDtypeStruct(type.shape, type.dtype, weak_type=type.weak_type)
    return _in_native_order(leaf)


class Jitted:
    __slots__ = (
        *("__dict__", "__weakref__", "__call__", "_cache", "_identity", "_in_jax", "_index"),
        *("_lock", "_options", "_signature", "_static_names", "_static_numbers"),
    )
    __call__: Function
    """As a slot it can be a builtin, and so no call needs a frame of Python."""
    __wrapped__: Function
    __qualname__: str

    def __init__(
        self, function: Function, static_argnums: Any, static_argnames: Any, **options: Any
    ) -> None:
        update_wrapper(self, function, updated=())
        numbers, names = _static_parameters(function, static_argnums, static_argnames)
        try:
            self._in_jax = jax.jit(
                function, static_argnums=numbers, static_argnames=names, keep_unused=True
            )
        except (OverflowError, TypeError, ValueError) as error:
            raise ArgumentError(f"rt.jit: {error}") from None
        self._static_numbers, self._static_names, self._options = numbers, names, options
        self._cache: dict[Hashable, Specialization] = {}
        self._index: dict[Hashable, tuple[object, Function, object]] = {}
        """By a signature: JAX's configuration, the function, and the objects that it names."""
        self.__call__ = self._call_on_trees
        self._signature: Function = _no_signature
        self._lock = threading.RLock()
        self._identity = os.urandom(16).hex()

    def _call_on_trees(self, /, *arguments: Any, **keywords: Any) -> Any:
        statics: tuple[_Static, ...] = ()
        dynamic: tuple[Sequence[Any], dict[str, Any]] = arguments, keywords
        if self._static_numbers or self._static_names:
            statics, dynamic = self._split(list(arguments), dict(keywords))
        leaves, tree = default_registry.flatten(dynamic)
        key = self._signature(*leaves), tree, statics
        try:
            found = self._index.get(key)
        except TypeError:
            self._refuse_unhashable(statics)
            raise
        if found and found[0] == trace_context():
            return found[1](*leaves)
        return self._slow_path(arguments, keywords, leaves, tree, statics)

    def _split(self, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """None has no leaves, and takes the place of each static argument."""
        statics: list[_Static] = []
        for i in self._static_numbers:
            if -len(arguments) <= i < len(arguments):
                statics.append((i, type(arguments[i]), arguments[i]))
                arguments[i] = None
        for name in self._static_names:
            if name in keywords:
                statics.append((name, type(keywords[name]), keywords.pop(name)))
        return tuple(statics), (arguments, keywords)

    @untraced
    def _slow_path(
        self,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        leaves: list[Any],
        tree: Any,
        statics: tuple[_Static, ...],
    ) -> Any:
        if not trace_state_clean():
            return self._in_jax(*arguments, **keywords)
        if jax.config.jax_disable_jit:
            return jax.device_get(self._in_jax(*arguments, **keywords))
        context = trace_context()
        types = tuple(self._type_of(leaf, i, tree) for i, leaf in enumerate(leaves))
        key = context, types, tree, statics
        specialization = self._cache.get(key) or self._specialize(key, leaves)
        specialization.last_use = next(_clock)
        values = list(map(physical, leaves, types))
        call = specialization.function_on(values)
        if offsets() and not specialization.has_effects and all(map(_is_plain, leaves)):
            if self._signature is _no_signature:
                self._signature, address = _native_code()
                kernel = Kernel("dispatch", None, self._index, int, self._call_on_trees)
                self.__call__ = cpython.native_function("", address, kernel)
            if len(self._index) >= _MAX_INDEXED:
                self._index.clear()
            is_flat = not (keywords or statics) and jax.tree_util.all_leaves(arguments)
            signature, avals = self._signature(*leaves), [getattr(x, "aval", 0) for x in leaves]
            self._index[signature if is_flat else (signature, tree, statics)] = context, call, avals
        return call(*values)

    def _specialize(self, key: Any, leaves: Sequence[Any]) -> Specialization:
        _, types, tree, statics = key
        with self._lock:
            if (found := self._cache.get(key)) is None:
                arguments, keywords = tree.unflatten(map(_example, leaves, types))
                for where, _, value in reversed(statics):
                    (keywords if isinstance(where, str) else arguments)[where] = value
                traced = self._in_jax.trace(*arguments, **keywords)
                found = Specialization(traced, types, self._options)
                if len(self._cache) >= MAX_SPECIALIZATIONS:
                    del self._cache[min(self._cache.items(), key=lambda item: item[1].last_use)[0]]
                self._cache[key] = found
                self._index.clear()
            return found

    @property
    def _name(self) -> str:
        return getattr(self, "__name__", type(self.__wrapped__).__name__)

    def _type_of(self, leaf: Any, position: int, tree: Any) -> Any:
        try:
            type_ = jax.typeof(_in_native_order(leaf))
            if isinstance(type_, jax.core.ShapedArray):
                return type_
        except (TypeError, ValueError):
            pass
        numbered = tree.unflatten(range(tree.num_leaves))
        _, where, *inner = jax.tree.leaves_with_path(numbered)[position][0]
        place = where.idx if hasattr(where, "idx") else repr(where.key)
        kind = type(leaf).__name__ + (f" of {leaf.dtype}" if hasattr(leaf, "dtype") else "")
        raise ArgumentError(
            f"{self._name}: argument {place}{jax.tree_util.keystr(inner)} is a {kind}, "
            "and not a number or an array that JAX takes\n"
            "note: convert it, register its class as a pytree, or list it in static_argnums or "
            "static_argnames"
        )

    def _refuse_unhashable(self, statics: Iterable[_Static]) -> None:
        for where, kind, value in statics:
            try:
                hash(value)
            except TypeError:
                raise ArgumentError(
                    f"{self._name}: argument {where!r} is static, but the {kind.__name__} "
                    f"{shown(value)} has no hash\n"
                    "note: pass a value that has one, such as a tuple, or do not make it static"
                ) from None

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<rt_types.jit of {self.__wrapped__!r}>"

    def __reduce__(self) -> Reduced | str:
        function, named = self.__wrapped__, sys.modules.get(self.__module__)
        for part in getattr(self, "__qualname__", "").split("."):
            named = getattr(named, part, None)
        if named is self:  # type: ignore[comparison-overlap]
            if self.__module__ != "__main__" or not isinstance(function, FunctionType):
                return self.__qualname__
            # Another process may have another script, so cloudpickle must get to copy the function.
            function.__qualname__ = f"{self.__qualname__}.__wrapped__"
        _pickled[self._identity] = self
        options = self._options | {
            "static_argnums": self._static_numbers,
            "static_argnames": self._static_names,
            "custom_calls": packed_handlers(self._options["custom_calls"] or {}),
        }
        return reduced("jit", self._identity, packed(f"{self._name} for rt.jit", function), options)


def restore(identity: str, function: Function, options: dict[str, Any]) -> Jitted:
    with LOCK:
        if (found := _pickled.get(identity)) is None:
            found = _pickled[identity] = Jitted(function, **options)
            found._identity = identity
            _unpickled.append(found)
        return found


def _static_parameters(
    function: Function, numbers: Any, names: Any
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """If only one of the two is given, the signature tells the other."""
    given_numbers = () if numbers is None else (*numbers,) if np.iterable(numbers) else (numbers,)
    given_names = () if names is None else (names,) if isinstance(names, str) else (*names,)
    if (numbers is None) == (names is None):
        return given_numbers, given_names
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some builtins have none.
        return given_numbers, given_names
    both = {i: p.name for i, p in enumerate(parameters) if p.kind is p.POSITIONAL_OR_KEYWORD}
    if names is None:
        return given_numbers, tuple(both[i] for i in both if i in given_numbers)
    return tuple(i for i in both if both[i] in given_names), given_names
