"""Calling back into Python: each event of a call takes the GIL, and goes to the call's Python object.

A thread that asks for the GIL while the interpreter shuts down is killed or crashes. So there is a
gate. A thread first counts itself as entering, and only then checks that the gate is open.
"""

import sysconfig

from rt_types.abi.runtime_structs import ENDED, Context, Failure
from rt_types.native import context as contexts
from rt_types.native import dsl, memory
from rt_types.native.cpython import api
from rt_types.native.cpython.api import py
from rt_types.native.cpython.entry import free_capsule
from rt_types.native.cpython.objects import PyObject
from rt_types.native.dsl import NULL, Globals, VoidPtr, i32, ref, usize
from rt_types.native.system.threads import pthread_self, sched_yield

__prefix__ = "py."

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
MAX_KEPT_STATES = 256
GIL_LOCKED = 0
"""What `PyGILState_Ensure` returns to a thread that has the GIL already."""


class gate(Globals, prefix="py."):
    entering: i32
    """How many threads have passed the gate, and wait for the GIL."""
    closer: usize
    """The thread that has closed the gate, which may still pass."""
    kept_states: i32


def open(context: Context, call: PyObject) -> bool:
    """Open a context whose events go to `call`, which stays alive until the last of them."""
    contexts.open(context)
    if not memory.open_call(context, handle_event, call):
        return False
    api.Py_IncRef(call)
    return True


def take(context: Context, allocated: VoidPtr) -> PyObject:
    """A capsule that frees an allocation which the call has owned until now, or else None."""
    if memory.share(context, allocated):
        return api.PyCapsule_New(allocated, NULL, free_capsule)
    api.Py_IncRef(py.none)
    return py.none


def handle_event(call: PyObject, event: int, failure: Failure, data: VoidPtr) -> bool:
    if not pass_gate():
        return False
    state = acquire_gil()
    finish_entering()
    answer = deliver(call, event, failure, data)
    api.Py_DecRef(answer)
    if event == ENDED:
        api.Py_DecRef(call)
    api.PyGILState_Release(state)
    return answer is py.true


def deliver(call: PyObject, event: int, failure: Failure, data: VoidPtr) -> PyObject:
    """A signal's exception is raised at the first line of Python, where nothing can catch it yet.

    The event is then delivered again, together with that exception.
    """
    answer = api.PyObject_CallFunction(call, "LKKO", event, failure, data, py.none)
    if answer:
        return answer
    raised = dsl.stack_array(PyObject, 3)  # The type, the exception and the traceback.
    api.PyErr_Fetch(raised, raised + 1, raised + 2)
    api.PyErr_NormalizeException(raised, raised + 1, raised + 2)
    answer = api.PyObject_CallFunction(call, "LKKO", event, failure, data, raised[1])
    api.PyErr_Clear()
    for i in range(3):
        api.Py_DecRef(raised[i])
    return answer


def acquire_gil() -> i32:
    """Making a thread state costs more than calling a handler, so an extra count keeps a worker's.

    With the GIL, that of a worker which retires is never freed, so only the first few are kept.
    """
    is_new = not api.PyGILState_GetThisThreadState()
    state = api.PyGILState_Ensure()
    if is_new and (IS_FREE_THREADED or gate.kept_states < MAX_KEPT_STATES):
        gate.kept_states += 1
        api.PyGILState_Ensure()
    return state


def drop_thread_state() -> None:
    """Delete the thread state that a worker has kept. A free-threaded worker does so after each task.

    There, an object that other threads have dropped is freed by the thread state that made it, which
    never runs while its worker sleeps.
    """
    if not pass_gate():
        return
    if not api.PyGILState_GetThisThreadState():
        finish_entering()
        return
    state = api.PyGILState_Ensure()
    finish_entering()
    api.PyGILState_Release(GIL_LOCKED)  # The extra count.
    api.PyGILState_Release(state)


def pass_gate() -> bool:
    """A thread that passes must call `finish_entering`, once it has the GIL."""
    dsl.atomic_update(ref(gate.entering), "add", 1, "seq_cst")
    closer = dsl.atomic_load(ref(gate.closer), "seq_cst")
    if closer and closer != pthread_self():
        finish_entering()
        return False
    return True


def finish_entering() -> None:
    dsl.atomic_update(ref(gate.entering), "sub", 1, "seq_cst")


def close_gate() -> None:
    """Call this without the GIL. It waits until every thread that has passed the gate has entered."""
    dsl.atomic_store(ref(gate.closer), pthread_self(), "seq_cst")
    while dsl.atomic_load(ref(gate.entering), "seq_cst"):
        sched_yield()


def forget_threads() -> None:
    """A forked child does not have the threads that were entering."""
    dsl.atomic_store(ref(gate.entering), 0, "seq_cst")


EXPORTS = (
    *(open, take, drop_thread_state, close_gate, forget_threads),
    *(memory.borrow, memory.close),
    *(contexts.cause, contexts.set_cause, contexts.has_failed, contexts.message),
)
