"""An artifact's code in this process. A unit that is not compiled yet waits for its first call."""

import ctypes
from collections.abc import Mapping, Sequence

from rt_types.compiler import cache
from rt_types.compiler.artifact import Artifact, ObjectCode
from rt_types.lowering.ir.symbols import INITIALIZER
from rt_types.runtime.jit import code


class Units:
    """All the code of one `rt.compile`. It is freed with the last reference to this."""

    def __init__(
        self, artifact: Artifact, key: str | None, imports: Mapping[str, int], needs: object
    ) -> None:
        """`key` is the artifact's in the cache, if that is used. The code uses what `needs` holds."""
        self._artifact = artifact
        self._key = key
        self.imports = dict(imports)
        """The address of each symbol that a unit may import, the globals included."""
        self._needs = needs
        self._units = {name: unit for unit in artifact.units for name in unit}
        self._entries: dict[str, int] = {}
        self._loaded: list[code.Code] = []
        self.addresses = self._load(artifact.object_code) if artifact.object_code.symbols else {}
        self.imports |= self.addresses
        if INITIALIZER in self.addresses:
            ctypes.CFUNCTYPE(None)(self.addresses[INITIALIZER])()

    def has(self, name: str) -> bool:
        """Whether a function is compiled yet."""
        return name in self._entries

    def entry(self, name: str) -> int:
        """The address of a function's entry point."""
        if name not in self._entries:
            with cache.compiling(self._key is not None):
                if name not in self._entries:
                    unit = self._units[name]
                    key = cache.key_of(self._key, self._artifact.imports, unit)
                    self._load(cache.fetch(key, lambda: self._compile(unit)))
        return self._entries[name]

    def _compile(self, unit: Sequence[str]) -> ObjectCode:
        from rt_types.compiler.units import compile_unit  # A hit in the cache imports no compiler.

        return compile_unit(self._artifact, unit)

    def _load(self, found: ObjectCode) -> dict[str, int]:
        loaded = code.link(found.images, found.symbols, self.imports)
        self._loaded.append(loaded)
        self._entries |= {name: loaded.addresses[entry] for name, entry in found.entries.items()}
        return loaded.addresses
