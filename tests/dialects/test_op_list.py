"""`docs/ops.md` lists exactly the ops that are read, and those that have a lowering."""

import re
from pathlib import Path

from xdsl.traits import IsTerminator

from rt_types.dialects import ml_program
from rt_types.dialects.linalg.named import STRUCTURED
from rt_types.dialects.registry import new_context
from rt_types.dialects.rt import buffers
from rt_types.lowering import control_flow
from rt_types.lowering.calls import signatures
from rt_types.lowering.emit import module
from rt_types.lowering.frontend import affine, dma, index, parallel
from rt_types.lowering.math import complex, small_floats
from rt_types.lowering.memref import lower as memref
from rt_types.lowering.tensor.bufferization import operations
from rt_types.lowering.tensor.bufferization.bufferize import CLONE_RULES
from rt_types.lowering.tensor.fusion import function as fusion
from rt_types.lowering.vector import flatten

INTERNAL = {"async.start", "async.wait", "rt.closure", *(op.name for op in buffers.OPS)}
PAGE = (Path(__file__).parents[2] / "docs/ops.md").read_text()
DIALECTS = re.findall(r"^\| `(\w+)` \|", PAGE, re.MULTILINE)


def listed(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE)
    return {
        f"{dialect}.{name}" for dialect, names in rows for name in re.findall(r"`([\w.]+)`", names)
    }


def registered():
    context = new_context()
    ops = [op for dialect in DIALECTS for op in context.get_dialect(dialect).operations]
    return {op.name: op for op in ops if op.name not in INTERNAL}


def with_a_lowering():
    tables = (affine, control_flow, dma, flatten, index, memref, module, parallel, signatures)
    tables += (fusion, operations)
    names = (
        {name for table in tables for name in table.RULES}
        | STRUCTURED
        | {*small_floats.CONVERSIONS}
    )
    names |= {
        f"complex.{kind}"
        for kind in (*complex.FORMULAS, "bitcast", "constant", "create", "im", "powi", "re")
    }
    # Their passes handle these outside of any table.
    names |= {
        "affine.parallel",
        *(f"async.{name}" for name in ("add_to_group", "await", "await_all", "call")),
        *(f"async.{name}" for name in ("create_group", "execute", "func")),
        *CLONE_RULES,
        "cf.assert",
        *ml_program.ACCESSES,
        "ml_program.global",
        "memref.global",
        "func.func",
        "index.sizeof",
        "linalg.index",
        "linalg.softmax",
        *(f"rt.{name}" for name in ("call", "check", "context", "custom_call", "export")),
        *(f"rt.{name}" for name in ("is_ok", "set_error", "set_output")),
        "tensor.bitcast",
        "tensor.parallel_insert_slice",
        "ub.poison",
        "vector.mask",
    }
    ends = {name for name, op in registered().items() if op.has_trait(IsTerminator)}
    return (names | ends) & registered().keys()


def test_the_ops_that_run():
    assert listed("Ops that run") == with_a_lowering()


def test_the_ops_that_are_only_read():
    assert listed("Ops that are only read") == registered().keys() - with_a_lowering()
