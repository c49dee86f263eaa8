"""Verification: xDSL's rules for each op, ours, and those that span ops, such as dominance."""

from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnregisteredOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects import ml_program
from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import dominator_tree, forwarded_operands
from rt_types.dialects.common.places import place
from rt_types.dialects.common.rules import expect_parent, listed
from rt_types.dialects.registry import checks_of
from rt_types.dialects.rt.constraints import check_constraints
from rt_types.dialects.supported import UnsupportedError, is_supported, remedy_for
from rt_types.errors import ParseError
from rt_types.types.parser import respelled

# For each op that names a symbol: the property, the op that it must name, and that op's type.
_REFERENCES = {
    "func.call": ("callee", "func.func", "function_type"),
    "func.constant": ("value", "func.func", "function_type"),
    "memref.get_global": ("name", "memref.global", "type"),
}
_YIELDS = ("scf.yield", "memref.alloca_scope.return")


def verify(module: ModuleOp) -> None:
    """Raise `ParseError` at the first op that breaks a rule."""
    _verify_op(module, {})
    _verify_uses(module.body, set())


def symbols_of(module: Operation) -> dict[str, Operation]:
    symbols: dict[str, Operation] = {}
    for op in module.regions[0].block.ops:
        name = op.properties.get("sym_name")
        if isinstance(name, StringAttr) and symbols.setdefault(name.data, op) is not op:
            first = place(symbols[name.data])
            raise _error(op, f"@{name.data} is already defined at {first}; rename one of them")
    return symbols


def _error(op: Operation, message: str) -> ParseError:
    message = respelled(message)
    if not is_supported(op.name):  # xDSL may implement another version of it.
        return UnsupportedError(f"{place(op)}: '{op.name}': {message}\nnote: {remedy_for(op.name)}")
    return ParseError(f"{place(op)}: '{op.name}': {message}")


def _verify_op(op: Operation, symbols: Mapping[str, Operation]) -> None:
    if isinstance(op, ModuleOp):
        symbols = symbols_of(op)
    try:
        op.verify_()
        if check := checks_of(op.dialect_name()).get(op.name):
            check(op)
        _check_forwarding(op)
        _check_reference(op, symbols)
    except VerifyException as error:
        raise _error(op, str(error)) from None
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # xDSL's verifiers also raise plain exceptions, and assert.
        message = str(error) or "its operands, regions or properties are malformed"
        raise _error(op, message) from error
    check_constraints(op)
    for region in op.regions:
        for block in region.blocks:
            _verify_block(op, block, symbols)


def _verify_block(parent: Operation, block: Block, symbols: Mapping[str, Operation]) -> None:
    last = block.last_op
    if not parent.has_trait(NoTerminator) and (last is None or not last.has_trait(IsTerminator)):
        raise _error(last or parent, "a block must end in a terminator, such as return")
    for op in block.ops:
        ends_block = op.has_trait(IsTerminator) and not isinstance(op, UnregisteredOp)
        if (ends_block or op.successors) and op is not last:
            raise _error(op, "it ends its block, so nothing may follow it")
        if any(successor.prev_block is None for successor in op.successors):
            raise _error(op, "it cannot branch to the entry block; add a block after that")
        _verify_op(op, symbols)


def _types(values: Iterable[SSAValue]) -> str:
    return listed(value.type for value in values)


def _check_forwarding(op: Operation) -> None:
    found = forwarded_operands(op)
    if found is None and op.name in _YIELDS:
        expect_parent(op, ())
    for given, received in found or ():
        if [value.type for value in given] != [value.type for value in received]:
            raise VerifyException(f"it passes {_types(given)} where {_types(received)} is expected")


def _check_reference(op: Operation, symbols: Mapping[str, Operation]) -> None:
    if op.name in ml_program.ACCESSES:
        ml_program.check_access(op, symbols.get(ml_program.accessed_name(op)))
    if op.name not in _REFERENCES:
        return
    key, kind, type_key = _REFERENCES[op.name]
    name = reading.text(op, key)
    symbol = symbols.get(name)
    if symbol is None or symbol.name != kind:
        raise VerifyException(f"there is no {kind} @{name} in this module; define or declare it")
    used = reading.call_type(op) if op.name == "func.call" else op.result_types[0]
    if used != (declared := symbol.properties.get(type_key)):
        raise VerifyException(f"@{name} has the type {declared}, but is used as {used}")


def _verify_uses(region: Region, visible: set[SSAValue]) -> None:
    """Each operand is defined on every path that leads to its use."""
    if not region.blocks:
        return
    tree = dominator_tree(region)
    stack: list[Block | list[SSAValue]] = [region.blocks[0]]
    while stack:
        block = stack.pop()
        if not isinstance(block, Block):
            visible.difference_update(block)
            continue
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        for op in block.ops:
            for position, operand in enumerate(op.operands):
                if operand not in visible:
                    name = f"%{operand.name_hint}" if operand.name_hint else f"operand {position}"
                    raise _error(op, f"{name} is used before its definition; define it earlier")
            for inner in op.regions:
                _verify_uses(inner, set() if op.has_trait(IsolatedFromAbove) else visible)
            defined += op.results
            visible.update(op.results)
        stack += [defined, *tree[block]]
