"""A task's tensor goes to its only reader, and one that several read is never written."""

import numpy as np
import pytest
from allocations import Counted
from kernels import compiled, counting, same

N = 1000
START = "%t0, %v0 = async.execute -> !v { async.yield %x : !t }"
ADD = """async.func private @add(%v: !v, %x: !t) -> !v {
  %a = async.await %v : !v
  %b = arith.addf %a, %x : !t
  return %b : !t }"""
STEPS = {
    "execute": """%t, %w = async.execute (%v as %a: !v) -> !v {
      %b = arith.addf %a, %x : !t
      async.yield %b : !t }""",
    "call": "%w = async.call @add(%v, %x) : (!v, !t) -> !v",
    "handler": """%t, %w = async.execute (%v as %a: !v) -> !v {
      %b = func.call @host(%a, %x) : (!t, !t) -> !t
      async.yield %b : !t }""",
}
HOST = 'func.func private @host(!t, !t) -> !t attributes {rt.custom_call = "add"}'


def program(body, results="!t", first="%x: !t"):
    return f"""!t = tensor<?xf32>
    !v = !async.value<!t>
    {ADD}
    {HOST}
    func.func @f({first}, %n: index) -> ({results}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %nine = arith.constant 9.0 : f32
      {body} }}"""


def chain(step):
    return f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %v0) -> !v {{
      {STEPS[step]}
      scf.yield %w : !v }}"""


@pytest.mark.parametrize("step", STEPS)
def test_a_chain_of_tasks_has_flat_memory(step):
    body = f"{START}\n{chain(step)}\n%y = async.await %r : !v\nreturn %y : !t"
    f, x = Counted(program(body), custom_calls={"add": np.add}), counting(N)
    same(f(x, 50), x * 51)
    same(x, counting(N))
    assert f.total >= 1
    # Python frees what a handler has seen, and may do so a few turns late.
    assert f.most_alive <= (20 if step == "handler" else 3)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("turns", [0, 5])
def test_the_last_link_may_go_to_the_caller(step, turns):
    source = program(f"{START}\n{chain(step)}\nreturn %r : !v", "!v")
    f, x = compiled(source, custom_calls={"add": np.add}), counting(N)
    same(f(x, turns).result(), x * (turns + 1))


def test_a_chain_may_start_from_the_callers_value():
    source = program(f"{chain('execute')}\nreturn %r : !v", "!v", "%v0: !v, %x: !t")
    first, x = counting(N), counting(N)
    same(compiled(source, custom_calls={"add": np.add})(first, x, 3).result(), x * 4)
    same(first, x)


READ = """%a{0} = async.await {1} : !v
  %old{0} = tensor.extract %a{0}[%c0] : !t
  %new{0} = arith.addf %old{0}, %nine : f32
  %b{0} = tensor.insert %new{0} into %a{0}[%c0] : !t"""
SHARED = {
    "twice": f"{READ.format(1, '%v')}\n{READ.format('', '%v')}\nreturn %b : !t",
    "in a loop": f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> !t {{
      {READ.format("", "%v")}
      scf.yield %b : !t }}
      return %r : !t""",
    "carried unchanged": f"""%r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x, %u = %v) -> (!t, !v) {{
      {READ.format("", "%u")}
      scf.yield %b, %u : !t, !v }}
      return %r#0 : !t""",
    "in a cycle of blocks": f"""cf.br ^again(%c0 : index)
    ^again(%i: index):
      {READ.format("", "%v")}
      %j = arith.addi %i, %c1 : index
      %more = arith.cmpi ult, %j, %n : index
      cf.cond_br %more, ^again(%j : index), ^end
    ^end:
      return %b : !t""",
}


@pytest.mark.parametrize("way", SHARED)
def test_each_reader_of_a_shared_value_sees_it_unchanged(way):
    body = f"{START}\n%v = async.call @add(%v0, %x) : (!v, !t) -> !v\n{SHARED[way]}"
    x = counting(N) + 1
    expected = x * 2
    expected[0] += 9
    same(compiled(program(body), custom_calls={"add": np.add})(x, 3), expected)
