"""The tables and rules of the manual from which people write callers agree with the ABI."""

import dataclasses
import re
import subprocess
from pathlib import Path

import pytest
import upstream

import rt_types as rt
from rt_types.abi.conventions import CONVENTIONS
from rt_types.abi.targets import TARGETS

DOCS = Path(__file__).parents[1] / "docs"


def table(page, heading):
    """The cells of the table whose first line starts with `heading`."""
    (found,) = re.findall(rf"(?m)^\| {re.escape(heading)}.*\n.*\n((?:\|.*\n)+)", (DOCS / page).read_text())  # fmt: skip
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in found.splitlines()]


def code(cell):
    return re.findall(r"`([^`]*)`", cell)


def run_c(text, *objects):
    upstream.run("gcc", "-fsanitize=address", "-I.", "-xc", "-", "-xnone", *objects, text=text)
    done = subprocess.run(["./a.out"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_caller_can_be_written_from_the_table_of_the_xla_context(command):
    source = 'func.func @f(%ok: i1) -> i1 { cf.assert %ok, "it is not"  return %ok : i1 }'
    command("build", "-", "--convention", "xla", "-o", "f.o", input=source)
    fields = "".join(f"{code(row[0])[0]};" for row in table("conventions.md", "Field | Set by"))
    caller = f"""#include <stdbool.h>
    #include <stdio.h>
    #include <stdlib.h>
    void f(void **);
    int main(void) {{
      for (int i = 0; i < 2; i++) {{
        long result = 0;
        bool ok = i;
        struct {{ {fields} }} context = {{.results = &result}}, *pointer = &context;
        f((void *[]){{&pointer, &ok}});
        printf("%d %ld %s\\n", context.failed, result & 1, context.message ?: "none");
        free(context.message);
      }}
    }}"""
    assert run_c(caller, "f.o") == "1 0 <stdin>:1:31: assertion failed: it is not\n0 1 none\n"


SHARING = {
    "memref": """
      %new = memref.alloc() {alignment = 64} : memref<4xf32>
      %other = memref.alloc() : memref<4xf32>
      %global = memref.get_global @g : memref<4xf32>""",
    "tensor": """
      %new = arith.addf %x, %x : tensor<4xf32>
      %other = arith.mulf %x, %x : tensor<4xf32>
      %global = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>""",
}


@pytest.mark.parametrize("kind", SHARING)
def test_the_rule_for_freeing_results_neither_leaks_nor_frees_twice(command, kind):
    type, unranked = f"{kind}<4xf32>", f"{kind}<*xf32>"
    source = f"""memref.global "private" @g : memref<4xf32> = dense<1.0>
    func.func @f(%x: {type}) -> ({f"{type}, " * 6}{unranked}) {{ {SHARING[kind]}
      %any = {kind}.cast %new : {type} to {unranked}
      return %new, %x, %other, %new, %global, %other, %any : {f"{type}, " * 6}{unranked}
    }}"""
    command("build", "-", "-o", "f.o", input=source)
    command("header", "-", "-o", "f.h", input=source)
    (rule,) = re.findall(r"(?s)// free_results.h\n(.*?)```", (DOCS / "libraries.md").read_text())
    caller = f"""{rule}
    #include "f.h"
    int main(void) {{
      float data[4] = {{0}};
      rt_memref_1d_f32 x = {{data, data, 0, {{4}}, {{1}}}};
      rt_result_f r;
      _mlir_ciface_f(&r, &x);
      void *last = ((rt_memref_1d_f32 *)r.result6.descriptor)->allocated;
      free_results((void *[]){{data, {"".join(f"r.result{i}.allocated, " for i in range(6))} last}}, 1, 7);
      free(r.result6.descriptor);
      return {int(kind == "memref")} && r.result0.allocated != r.result3.allocated;
    }}"""
    run_c(caller, "f.o")


def test_the_fields_of_a_descriptor():
    listed = [name for row in table("abi.md", "Field | Meaning") for name in code(row[0])]
    assert listed == [f.name.removesuffix("[0]") for f in rt.result_abi("memref<?xf32>").fields]


def test_the_slots_and_bytes_of_each_type():
    rows = {row[0]: row[1:] for row in table("abi.md", "Type | Slots")}
    examples = [
        ("Ranked memref, of any element and memory space", f"memref<{'?x' * rank}f32>", rank)
        for rank in range(4)
    ]
    examples += [("Unranked memref", "memref<*xf32>", 0)]
    examples += [("`!async.token`, `!async.value<T>`", "!async.value<i8>", 0)]
    for row, type, rank in examples:
        stated = [eval(cell.replace("·", "*"), {"rank": rank}) for cell in rows[row]]
        assert stated == [rt.argument_abi(type).num_slots, rt.result_abi(type).size_bytes]


def test_the_fields_of_the_records():
    for name, fields in table("abi.md", "Record | Fields"):
        kind = getattr(rt.abi, code(name)[0])
        stored = [field.name for field in dataclasses.fields(kind)]
        derived = [name for name, value in vars(kind).items() if isinstance(value, property)]
        assert [name for name in code(fields) if name not in derived] == stored


def test_the_symbols_of_the_conventions():
    rows = {code(row[0])[0]: row[1] for row in table("conventions.md", "Convention | Symbol")}
    assert rows.keys() == CONVENTIONS.keys()
    for name, cell in rows.items():
        assert re.findall(r"\w*NAME", cell) == [CONVENTIONS[name].symbol("NAME")]


def test_the_targets():
    rows = {code(row[0])[0]: row[1:] for row in table("conventions.md", "Target | Pointer")}
    assert list(rows) == [target.triple for target in TARGETS]
    for target, cells in rows.items():
        pointer, *aligned = (rt.result_abi(t, target=target) for t in ("!llvm.ptr", "f64", "i128"))
        assert list(map(int, cells)) == [pointer.size_bytes, *(r.align_bytes for r in aligned)]


def test_the_functions_on_handles(command):
    header = command("header", "-", input="func.func private @f() -> !async.token").output
    listed = [code(row[0])[0] for row in table("libraries.md", "Function, after the prefix")]
    declared = re.findall(r"(?m)^(\w+ \*?rt_async_\w+)\(void \*handle\);", header)
    assert listed == [f"{head}(handle)" for head in declared]
