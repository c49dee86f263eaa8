"""The two steps of fusion, for one function."""

from xdsl.ir import Operation

from rt_types.dialects.common.flow import reverse_postorder
from rt_types.lowering.ir.editing import erase_unreachable_blocks, ops_in, replace
from rt_types.lowering.tensor.fusion import elementwise, sources, structured, updates, views
from rt_types.lowering.tensor.fusion.builder import Rule, TensorBuilder, is_tensor
from rt_types.lowering.tensor.fusion.inlining import Inliner
from rt_types.lowering.tensor.fusion.scalars import replace_carried_tensors

RULES: dict[str, Rule] = updates.RULES | sources.RULES | structured.RULES | views.RULES


def fuse(function: Operation, index_bits: int, checked: bool) -> None:
    erase_unreachable_blocks(function)
    for loop in [op for op in ops_in(function) if op.name == "scf.while"]:
        replace_carried_tensors(loop)
    b = TensorBuilder(function, index_bits, checked)
    _rewrite_inside(b, function)
    Inliner(b, function).run()


def _rewrite_inside(b: TensorBuilder, parent: Operation) -> None:
    """Inner ops come first, so that a rule sees the checks in a body, and may copy it."""
    blocks = [block for region in parent.regions for block in reverse_postorder(region)]
    for op in [op for block in blocks for op in block.ops]:
        if op.regions:
            _rewrite_inside(b, op)
        rule = RULES.get(op.name) or (elementwise.rewrite if elementwise.applies(op) else None)
        if rule and any(map(is_tensor, (*op.operands, *op.results))):
            b.move_before(op)
            if (results := rule(b, op)) is not None:
                replace(op, [b.index(result) for result in results])
