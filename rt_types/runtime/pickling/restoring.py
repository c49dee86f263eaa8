"""Modules and functions from pickles. A process compiles each compilation once."""

from collections import OrderedDict
from typing import Any

from rt_types.compiler.constants.storage import Unpickled
from rt_types.dialects.syntax.text import Text
from rt_types.foreign.dynamo import untraced
from rt_types.locking import LOCK
from rt_types.runtime.compilation import PICKLED, Compilation
from rt_types.runtime.functions import Function
from rt_types.runtime.module import Module, compilation_of, compile

MAX_KEPT = 128

# A worker drops a function after each task. These outlive that, the latest used last.
_kept: OrderedDict[str, Module] = OrderedDict()


@untraced
def restore_compilation(
    identity: str,
    verb: str,
    content: str,
    name: str,
    options: dict[str, Any],
    handlers: dict[str, object],
) -> Compilation:
    with LOCK:
        if (compilation := PICKLED.get(identity)) is None:
            text = Text(content, name, tuple(options.pop("blobs", ())))
            if rules := options.pop("map", None):
                from rt_types.types.conversions import from_rules

                options["conversions"] = from_rules(rules)
            if "resources" in options:
                options["resources"] = Unpickled(options["resources"])
            if verb == "load":
                from rt_types.runtime.loading import load

                module = load(signatures=text, **options)
            else:
                module = compile(text, custom_calls=handlers, **options)
            _kept[identity] = module
            compilation = PICKLED[identity] = compilation_of(module)
            compilation.identity = identity
        if identity in _kept:
            _kept.move_to_end(identity)
        if len(_kept) > MAX_KEPT:
            _kept.popitem(last=False)
        return compilation


def restore_module(compilation: Compilation) -> Module:
    with LOCK:
        module: Module | None = compilation.module()
        return Module(compilation) if module is None else module


class FunctionHolder:
    """A builtin pickles as `getattr(its __self__, its name)`, and this is that `__self__` restored.

    A kernel may have any name, even `__class__`, so every attribute is the function.
    """

    def __init__(self, compilation: Compilation, name: str) -> None:
        self.function = compilation.function(name)

    def __getattribute__(self, name: str) -> Function:
        function: Function = super().__getattribute__("function")
        return function
