"""The `rt` ops on memrefs that only our passes make."""

from xdsl.irdl import IRDLOperation, opt_result_def, var_operand_def

from rt_types.dialects.common.definitions import variants

_MEANINGS = {
    # From `rt-optimize-loops`. A position counts slots from the aligned pointer, and is not checked.
    "rt.address": "The address of a position in a memref, as an `i64`.",
    "rt.advance": "A view whose aligned pointer is further on, by a count of `unit_bytes`.",
    "rt.load": "Loads the element at a position, or else the bytes there as the result's type.",
    "rt.prefetch": "Prefetches at a distance in bytes from a memref's aligned pointer.",
    "rt.propagate": "Fails the call if its operand is false, with the message that the context has.",
    "rt.scratch": "`size_bytes` of the stack, shared by the ops in a function with the same `role`.",
    "rt.store": "Stores an element at a position, or else the bytes of a value of another type.",
    # From `rt-bufferize`. A memref that holds a tensor is either reference-counted or borrowed.
    "rt.adopt": "Gives a memref that external code has allocated a reference count of 1.",
    "rt.as_unique": "Its operand, which is known to have no other reference.",
    "rt.borrow": "Its operand as a tensor that is never written or freed.",
    "rt.is_counted": "Whether it is not borrowed.",
    "rt.is_dense": "Whether an unranked memref is row-major, from offset 0.",
    "rt.is_new": "Whether an external result is neither a global nor one of the other operands.",
    "rt.is_unique": "Whether it is reference-counted, and this is the only reference.",
    "rt.lend": "Its operand as a plain memref.",
    "rt.release": "Drops a reference. The last one frees the buffer.",
    "rt.retain": "Adds a reference.",
    "rt.show": "Like `rt.lend`, for a handler, which may keep a view.",
    "rt.view_as": "The same buffer as another dense type, whose dynamic sizes are the other operands.",
}


class _BufferOp(IRDLOperation):
    buffers = var_operand_def()
    answer = opt_result_def()


NAMES = tuple(_MEANINGS)
OPS = [op for name in NAMES for op in variants(_BufferOp, name, __doc__=_MEANINGS[name])]
