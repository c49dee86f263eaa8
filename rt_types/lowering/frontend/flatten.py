"""`rt-flatten-module`: unwraps nested modules, inlines resources and drops transform scripts."""

from xdsl.context import Context
from xdsl.dialects.builtin import DenseResourceAttr, ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from rt_types.dialects.rt import buffers
from rt_types.dialects.syntax import resources
from rt_types.dialects.syntax.scripts import ScriptOp, is_script
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import erase, ops_in

_INTERNAL_OPS = ("async.start", "async.wait", "rt.closure", *buffers.NAMES)
_START_EARLIER = "give the module as it was before rt-outline-tasks and rt-bufferize"
_GIVE_RESOURCE = "print the module without eliding it, or bind an array with resources="


def _erase_scripts(module: ModuleOp) -> None:
    """A script of the transform dialect is no part of the program, nor is a module of scripts."""
    for op in reversed(list(module.ops)):
        if is_script(op):
            erase(op)
        elif isinstance(op, ModuleOp):
            is_filled = bool(op.ops)
            _erase_scripts(op)
            if _is_marked(op) and _only_op(module) is None:
                has_program = any(x.name == "func.func" and not _is_private(x) for x in module.ops)
                if has_program or all(map(_is_private, op.ops)):
                    erase(op)
            elif is_filled and not op.ops:
                erase(op)


def _is_marked(op: Operation) -> bool:
    return "transform.with_named_sequence" in op.attributes


def _is_private(op: Operation) -> bool:
    """A script may bring functions of its own, which it would put into the program."""
    return op.properties.get("sym_visibility") == StringAttr("private")


def _only_op(module: ModuleOp) -> Operation | None:
    return module.ops.first if module.ops.first is module.ops.last else None


class FlattenModule(ModulePass):
    name = "rt-flatten-module"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _erase_scripts(op)
        resources.adopt_blobs(op)
        while isinstance(wrapped := _only_op(op), ModuleOp):
            op.body.block.add_ops([wrapped.body.block.detach_op(inner) for inner in wrapped.ops])
            op.attributes |= {k: v for k, v in wrapped.attributes.items() if k.startswith("dlti.")}
            erase(wrapped)
        for inner in ops_in(op):
            if isinstance(inner, ScriptOp):
                erase(inner)
            if inner.name in _INTERNAL_OPS:
                raise refuse(inner, "it is a step of our own lowering", _START_EARLIER)
            for name, value in inner.properties.items():
                if isinstance(value, DenseResourceAttr):
                    try:
                        inner.properties[name] = resources.resolved(value, op)
                    except ValueError as error:
                        raise refuse(inner, str(error), _GIVE_RESOURCE) from None
        op.attributes.pop(resources.RESOURCES, None)
