"""Immutable values of which equal ones are the same object."""

import threading
from typing import Any, ClassVar, NoReturn, Self
from weakref import WeakValueDictionary

from rt_types.errors import Error
from rt_types.locking import hold_during_fork


class FrozenError(Error, AttributeError):
    """An attribute of an immutable value was set or deleted."""


class Interned:
    """Equality and hashing are by identity. A value lives only as long as something uses it."""

    __slots__ = ("__weakref__",)

    _table: ClassVar[WeakValueDictionary[tuple[object, ...], Any]] = WeakValueDictionary()
    _lock: ClassVar = threading.RLock()  # A finaliser may make a value while the lock is held.

    @classmethod
    def _intern(cls, **fields: object) -> Self:
        fresh = object.__new__(cls)
        for name, value in fields.items():
            object.__setattr__(fresh, name, value)
        with cls._lock:
            kept: Self = cls._table.setdefault((cls, *fields.values()), fresh)
        return kept

    def __setattr__(self, name: str, value: object) -> NoReturn:
        self.__delattr__(name)

    def __delattr__(self, name: str) -> NoReturn:
        raise FrozenError(
            f"cannot change '{name}': a {type(self).__name__} is immutable\n"
            "note: Layout.replace gives a changed copy"
        )

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


hold_during_fork(Interned._lock)
