"""Counting what a kernel allocates, by giving it a `malloc` and a `free` of our own."""

import ctypes
from unittest import mock

import rt_types as rt
from rt_types.runtime.callbacks.bridge import bridge, tasks
from rt_types.runtime.jit import cpython

_MALLOC, _FREE = (
    ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t),
    ctypes.CFUNCTYPE(None, ctypes.c_void_p),
)
_malloc, _free = _MALLOC(("malloc", ctypes.CDLL(None))), _FREE(("free", ctypes.CDLL(None)))
_raise_if_set = ctypes.pythonapi.PyErr_Occurred
LEAST_BYTES = 1000
"""Smaller blocks are the runtime's own, and do not count."""


class Counted:
    """The function `f` of some text. After a call, the fields tell of its large allocations."""

    def __init__(self, source, **options):
        self._hooks = {"malloc": _MALLOC(self._allocate), "free": _FREE(self._release)}
        hooks = {
            name: ctypes.cast(hook, ctypes.c_void_p).value for name, hook in self._hooks.items()
        }
        bridge(), tasks()  # They last for ever, so they must not get our hooks.
        original = cpython.imports
        with mock.patch.object(cpython, "imports", lambda target: original(target) | hooks):
            self._function = rt.compile(source, **options)["f"]

    def __call__(self, *arguments):
        self.alive, self.total, self.most_alive = set(), 0, 0
        self._raised = None
        try:
            return self._function(*arguments)
        except SystemError as error:
            raise self._raised or error from None

    def _allocate(self, size_bytes):
        address = _malloc(size_bytes)
        if size_bytes >= LEAST_BYTES:
            self.alive.add(address)
            self.total, self.most_alive = self.total + 1, max(self.most_alive, len(self.alive))
        return address

    def _release(self, address):
        try:  # A failed call frees with its exception set, which a callback would swallow.
            _raise_if_set()
        except rt.Error as error:
            self._raised = error
        self.alive.discard(address)
        _free(address)
