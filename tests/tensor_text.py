"""Short ways to write tensor programs, and to see what fusion makes of them."""

import re
from collections import Counter

from xdsl.context import Context

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module
from rt_types.lowering.tensor.fusion.fuse_tensors import FuseTensors

CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(7))


def function(arguments, result, body, dynamic=False):
    """@f, which returns %r. `<2x3>` is a tensor of f32, and a size `~2` may be dynamic."""
    text = f"func.func @f({arguments}) -> {result} {{\n{CONSTANTS}{body}\nreturn %r : {result}\n}}"
    text = re.sub(r"(?<!\w)<([~\d?*x]*)>", lambda m: f"tensor<{m[1]}{'x' * bool(m[1])}f32>", text)
    return re.sub(r"~(\d+)", "?" if dynamic else r"\1", text)


def fused(text):
    """How often each op occurs after the pass, whose output has to read back."""
    module = read_module(text)
    FuseTensors().apply(Context(), module)
    return Counter(op.name for op in read_module(print_module(module)).walk())


def run(text, *arguments, **options):
    return rt.compile(text, **options)["f"](*arguments)
