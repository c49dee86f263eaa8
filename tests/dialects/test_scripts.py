"""A transform script beside a kernel is ignored, wherever it stands and whatever it holds."""

import pytest
import upstream
from kernels import refused

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.signatures import read_headers
from rt_types.dialects.syntax.source import read_for_passes, read_module
from rt_types.dialects.syntax.text import Text

ALIASES = """
!function = !transform.op<"func.func">
#shift = affine_map<(d0)[s0] -> (d0 + s0)>
#tensor_core = #nvgpu<swizzle swizzle_32b>
#both = [#shift, #tensor_core]
"""
KERNEL = "func.func @f(%x: f32) -> f32 { %y = arith.addf %x, %x : f32  return %y : f32 }"
NAMED = """
transform.named_sequence private @elsewhere(!function {transform.readonly}) -> !function
transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly})
    attributes {note = "}", settings = #both} {
  %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !function
  transform.structured.vectorize %f vector_sizes [4, [8]] : !function  // }
  transform.apply_patterns to %f { transform.apply_patterns.canonicalization } : !function
  transform.yield
}"""
SEQUENCE = """
%found = transform.sequence -> !transform.op<"func.func"> failures(suppress) {
^bb0(%root: !transform.any_op):
  %f = cast %root : !transform.any_op to !function
  yield %f : !function
}
transform.print %found {name = "func.func"} : !function"""
PATTERNS = """
transform.with_pdl_patterns {
^bb0(%root: !transform.any_op):
  pdl.pattern @adds : benefit(1) {
    %0 = operation "linalg.add"
    rewrite %0 with "transform.dialect"
  }
  sequence %root : !transform.any_op failures(propagate) {
  ^bb0(%op: !transform.any_op):
    %adds = pdl_match @adds in %op : (!transform.any_op) -> !transform.any_op
  }
}"""
MARKED = "module attributes {transform.with_named_sequence}"
FILES = {
    "after": f"{KERNEL} {MARKED} {{ {NAMED} }}",
    "before": f"{MARKED} {{ {NAMED} }} {KERNEL}",
    "together": f"{MARKED} {{ {NAMED} {KERNEL} }}",
    "payload apart": f"{MARKED} {{ module @payload {{ {KERNEL} }} {NAMED} }}",
    "both apart": f"module {{ {KERNEL} }} module {{ {MARKED} {{ {NAMED} }} }}",
    "sequence": f"{SEQUENCE} {KERNEL}",
    "patterns": f"{KERNEL} module {{ {PATTERNS} }}",
}


@pytest.mark.parametrize("flag", [None, "--mlir-print-op-generic", "--mlir-print-debuginfo"])
@pytest.mark.parametrize("name", FILES)
def test_the_kernel_runs_and_the_script_is_printed_back(name, flag):
    text = ALIASES + FILES[name]
    text = upstream.run("mlir-opt", flag, text=text) if flag else text
    assert rt.compile(text).f(1.5) == 3
    assert [(h.name, h.error) for h in read_headers(Text(text, "a"))] == [("f", None)]
    assert upstream.generic(print_module(read_module(text))) == upstream.generic(text)


def test_a_script_may_have_the_ops_of_any_project():
    script = "transform.theirs.tile <a, b> by #theirs.size<4> : !theirs.handle"
    assert rt.compile(f"{script}\n{KERNEL}\n{script}").f(2) == 4


def test_the_module_of_a_script_may_have_private_functions():
    library = KERNEL.replace("@f", "private @replacement")
    assert rt.compile(f"{ALIASES} {KERNEL} {MARKED} {{ {library} {NAMED} }}").f(2) == 4


def test_an_alias_that_cannot_be_read_is_an_error_if_the_program_uses_it():
    with refused(rt.ParseError, "<string>:1:", "their.type"):
        rt.compile(f"!t = !their.type<4>\nfunc.func private @f(!t)\n{PATTERNS}")


def test_opt_keeps_a_script_that_xdsl_can_run_as_ops():
    script = "transform.named_sequence @main(%root: !transform.any_op) { transform.yield }"
    known = read_for_passes(Text(f"{MARKED} {{ {script} }}", "a"))
    assert "transform.yield" in {op.name for op in known.walk()}
    assert "vector_sizes [4, [8]]" in print_module(read_for_passes(Text(ALIASES + NAMED, "a")))


def test_a_script_may_bring_a_public_function():
    source = """func.func @f(%x: i32) -> i32 { return %x : i32 }
    module attributes {transform.with_named_sequence} {
      func.func @replacement() { return }
      transform.named_sequence @__transform_main(%root: !transform.any_op) { transform.yield } }"""
    assert list(rt.compile(source)) == ["f"]
