"""What one `rt.compile` or `rt.load` made, and the recipe by which another process makes it again."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from weakref import WeakValueDictionary

from rt_types.abi.targets import Target
from rt_types.compiler.artifact import Artifact, Export
from rt_types.dialects.syntax.text import Text
from rt_types.locking import LOCK
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.functions import Function, Maker
from rt_types.runtime.libraries.opening import LibraryPath

if TYPE_CHECKING:
    from rt_types.abi.ffi import Handler

Linked: TypeAlias = tuple[Artifact, Mapping[str, int], Mapping[str, Any]]
"""An artifact, the addresses of its imports, and the memory of its constants."""

PICKLED: WeakValueDictionary[str, Compilation] = WeakValueDictionary()
"""Those that a pickle may name, by their identities."""


@dataclass(frozen=True)
class Recipe:
    verb: Literal["compile", "load"]
    text: Text
    options: Mapping[str, Any]
    """The verb's other arguments, as plain values."""
    handlers: Callable[[], dict[str, object]] = dict


@dataclass(eq=False)
class Compilation:
    """Its module and its functions hold it, and it holds them weakly: without a cycle, the code
    goes with the last of them. One that is asked for after it went is made again, on the same code.
    """

    recipe: Recipe
    target: Target
    exports: Mapping[str, Export]
    make: Maker
    link_handler: Callable[[Handler], Linked]
    """Compiles the source again, as a handler for XLA."""
    has_state: bool
    """Whether another compilation of the recipe might answer differently."""
    identity: str = field(default_factory=lambda: os.urandom(16).hex())
    module: Callable[[], Any] = lambda: None
    _functions: WeakValueDictionary[str, Function] = field(default_factory=WeakValueDictionary)

    def function(self, name: str) -> Function:
        with LOCK:
            if (function := self._functions.get(name)) is None:
                function = self._functions[name] = self.make(name, self)
            return function

    def __reduce__(self) -> Reduced:
        with LOCK:
            from rt_types.runtime.pickling.handler_pickles import packed_handlers

        PICKLED[self.identity] = self
        recipe, text = self.recipe, self.recipe.text
        handlers = packed_handlers(recipe.handlers())
        blobs = {"blobs": [(at, bytes(data)) for at, data in text.blobs]} if text.blobs else {}
        fields = recipe.verb, text.content, text.name, {**recipe.options, **blobs}, handlers
        return reduced("compilation", self.identity, *fields)

    def __dask_tokenize__(self) -> object:
        """Dask runs only one of two tasks with the same token, so state must set them apart."""
        recipe = self.recipe
        return self.identity if self.has_state else (*recipe.text.key(), *recipe.options.items())


def pinned(path: LibraryPath) -> str:
    """A path that means the same in any folder. A bare name may be on the loader's search path."""
    name = os.fspath(path)
    return os.path.join(os.getcwd(), name) if os.path.exists(name) and name[0] != os.sep else name
