"""Closures, which support code calls back, and the structs of words that go with them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, UnitAttr, VectorType, i64
from xdsl.ir import Block, Region, SSAValue

from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index, integer_attribute
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.sizes import scratch

CLOSURE = "rt.closure"
"""The name of the op, and the mark of the function that it becomes."""

_MAX_STORED_WORDS = 12

Word: TypeAlias = Extent | SSAValue
"""An index or an `i64`."""


class Closure(NamedTuple):
    code: SSAValue
    environment: SSAValue


@contextmanager
def closure(b: Builder) -> Iterator[tuple[Closure, SSAValue]]:
    """The ops emitted inside are its body. Gives it, and the pointer that each call passes."""
    body = Block(arg_types=[POINTER])
    op = b.op(CLOSURE, (), [POINTER, POINTER], regions=[Region(body)])
    with b.at(body):
        yield Closure(*op.results), body.args[0]


def frame_of(block: Block) -> Block:
    """The entry block of the closure or function in whose stack frame `block` runs."""
    while (op := block.parent_op()) is not None and op.name not in (CLOSURE, "func.func"):
        assert op.parent is not None
        block = op.parent
    assert op is not None
    return op.regions[0].blocks[0]


def in_order(struct: type, **fields: Word | Sequence[Word]) -> list[Word]:
    """The words of a struct of `native/`, all of whose fields are `int` or arrays of them."""
    values = (fields[name] for name in struct.__annotations__)
    return [word for v in values for word in (v if isinstance(v, Sequence) else [v])]


def store_words(b: Builder, role: str, words: Sequence[Word]) -> SSAValue:
    """Put words on the stack, and give their address. They last until the next of the same role."""
    memory = scratch(b, role, 8 * len(words), POINTER)
    known = _vector(tuple(word if isinstance(word, int) else 0 for word in words))
    constant = b.value("arith.constant", (), known.type, value=known)
    store = b.op("llvm.store", [constant, memory], alignment=integer_attribute(8))
    if len(words) > _MAX_STORED_WORDS:
        store.attributes[hints.BY_COPY] = UnitAttr()
    for number, word in enumerate(words):
        if not isinstance(word, int):
            llvm_ops.store(b, b.integer(word), llvm_ops.advance(b, memory, number, i64), 8)
    return memory


@lru_cache(maxsize=256)
def _vector(words: tuple[int, ...]) -> DenseIntOrFPElementsAttr:
    return DenseIntOrFPElementsAttr.from_list(VectorType(i64, [len(words)]), words)


def load_word(b: Builder, memory: SSAValue, number: Extent) -> Index:
    word = llvm_ops.load(b, llvm_ops.advance(b, memory, number, i64), i64, 4)
    return Index(b.integer(word, INDEX), b)


def product(b: Builder, words: Sequence[Word]) -> Word:
    """In 64 bits, since a count of iterations need not fit an index."""
    return _combined(b, "arith.muli", words, math.prod(w for w in words if isinstance(w, int)), 1)


def total(b: Builder, words: Sequence[Word]) -> Word:
    return _combined(b, "arith.addi", words, sum(w for w in words if isinstance(w, int)), 0)


def _combined(b: Builder, name: str, words: Sequence[Word], known: int, neutral: int) -> Word:
    known, values = min(known, 1 << 62), [w for w in words if not isinstance(w, int)]
    if not values:
        return known
    operands = map(b.integer, [*values, *[known] * (known != neutral)])
    return reduce(lambda left, right: b.value(name, [left, right], i64), operands)
