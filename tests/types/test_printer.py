import os
import random

import pytest
import upstream
from xdsl.dialects.builtin import IntAttr, IntegerAttr, MemRefType, f32, i64
from xdsl.dialects.llvm import LLVMPointerType

import rt_types as rt

COUNT = int(os.environ.get("RT_TYPES_RANDOM_TYPES", 1500))
SCALARS = ["i1", "i8", "si16", "ui32", "i64", "i007", "index", "f16", "bf16", "tf32", "f32", "f64", "f80", "f8E4M3FN", "f4E2M1FN"]  # fmt: skip
SPACES = [
    "0", "3", "-1", "0x10", "2 : i32", "0 : i8", "7 : index", "true", "false", "5 : ui8", '"on chip"', r'"é\n\"\\"',
    "{b = 1, a = [2, 3 : i32, 1.5, 2.0 : f32], c}", '{"a b" = "x"}', "{}", "#gpu.address_space<workgroup>",
    "#spirv.storage_class<StorageBuffer>",
]  # fmt: skip
ENCODINGS = ["1", '"x"', "[1, 2]", "{z = 1 : i8, a = 1.0e10}", "affine_map<(i) -> (2 * i)>", "#my.encoding", "@a::@b", "unit", "f32", "dense<[1, 2]> : tensor<2xi8>"]  # fmt: skip
FOREIGN = ["!my.type", "!my.list<i32, 3>", '!my<"a b">', "!quant.uniform<i8:f32, 5.000000e-01:3>", "!my.f<(i1) -> i2>"]  # fmt: skip


class Types(random.Random):
    def some(self, make, most=3):
        return ", ".join(make() for _ in range(self.randint(0, most)))

    def affine(self, names, depth):
        if not depth or self.random() < 0.15:
            return self.choice([*names, *names, str(self.randint(0, 8))])
        left, operator = self.affine(names, depth - 1), self.choice(["+", "+", "-", "*", "*", "floordiv", "ceildiv", "mod", "neg", "rem"])  # fmt: skip
        symbolic = self.choice([str(self.choice([1, 2, 2, 3, 4, 4, 8, -2, -1])) for _ in "abc"] + [self.affine(["s", "t"], depth // 2)])  # fmt: skip
        if operator in "+-":
            return self.choice(["({} {} {})", "{} {} {}"]).format(left, operator, self.affine(names, depth - 1))  # fmt: skip
        if operator == "rem":
            return f"(({left}) - (({left}) floordiv ({symbolic})) * ({symbolic}))"
        if operator == "*" and self.random() < 0.4:
            return f"(({symbolic}) * ({left}))"
        return f"-({left})" if operator == "neg" else f"(({left}) {operator} ({symbolic}))"

    def layout(self, rank):
        if self.random() < 0.3:
            numbers = [self.choice(["?", "1", "-4", "16"]) for _ in range(rank)]
            return f"strided<[{','.join(numbers)}]{self.choice(['', ', offset: 0', ', offset:?', ', offset: -2'])}>"
        names = list("ijk"[:rank])
        results = self.some(lambda: self.affine([*names, "s", "t"], self.randint(0, 3)))
        return f"affine_map<({','.join(names)})[s, t] -> ({self.choice([results] * 9 + [' + 0, '.join(names)])})>"

    def llvm(self, depth, prefix="!llvm."):
        def member():
            return self.llvm(depth - 1, self.choice(["", "!llvm."])) if depth and self.random() < 0.5 else self.choice(["i8", "f64", "vector<2x!llvm.ptr<1>>"])  # fmt: skip

        name = self.choice(["", "", f'"s{self.getrandbits(40)} é", '])
        kinds = [
            lambda: "ptr" + self.choice(["", "<0>", "<3>"]),
            lambda: f"array<{self.randint(0, 9)}{self.choice([' x ', 'x '])}{member()}>",
            lambda: f"struct<{name}{self.choice(['', 'packed'])}({self.some(member)})>",
            lambda: f'struct<"o{self.getrandbits(40)}",opaque>',
            lambda: f"func<{self.choice(['void', member()])}({self.choice(['...', f'{member()}, ...', self.some(member)])})>",
            lambda: self.choice(["token", "void", "label", "metadata", "ppc_fp128", "x86_amx", 'target<"a",i32,ptr<0>,1>']),
        ]  # fmt: skip
        return prefix + self.choice(kinds if depth == 3 else kinds[:3])()

    def vector(self):
        sizes = "".join(self.choice(["4x", "[2]x", "1 x "]) for _ in range(self.randint(0, 2)))
        return f"vector<{sizes}{self.choice(SCALARS)}>"

    def memref(self):
        rank = self.randint(0, 3)
        shape = "".join(self.choice(["?x", "4x", "0x", "12 x "]) for _ in range(rank))
        element = self.choice([*SCALARS, self.vector(), "complex<f32>", "memref<2xi8, 1>"])
        space = f", {self.choice(SPACES)}" * (self.random() < 0.4)
        if self.random() < 0.1:
            return f"memref<*x{element}{space}>"
        return f"memref<{shape}{element}{f', {self.layout(rank)}' * (self.random() < 0.8)}{space}>"

    def tensor(self):
        element = self.choice([*SCALARS, self.vector(), *FOREIGN])
        return self.choice([f"tensor<*x{element}>", f"tensor<?x3x{element}>", f"tensor<2x{element}, {self.choice(ENCODINGS)}>"])  # fmt: skip

    def type(self, depth=2):
        kinds = [self.memref] * 6 + [self.tensor, self.vector, lambda: self.llvm(3), lambda: self.llvm(3), lambda: self.choice([*SCALARS, *FOREIGN, "none", "!async.token", "!async.group", "complex<i8>"])]  # fmt: skip

        def inner():
            return self.type(depth - 1)

        nested = [lambda: f"tuple<{self.some(inner)}>", lambda: f"({self.some(inner)}) -> ({self.some(inner, 2)})", lambda: f"!async.value<{inner()}>"]  # fmt: skip
        return self.choice(kinds + nested * bool(depth))()


def printed_by_upstream(types):
    source = "\n".join(f"func.func private @f{i}({type})" for i, type in enumerate(types))
    flags = "--mlir-print-local-scope", "--allow-unregistered-dialect"
    lines = upstream.run("mlir-opt", *flags, text=source).splitlines()
    return [line.split("(", 1)[1][:-1] for line in lines if "func.func" in line]


def test_random_types_print_as_upstream_prints_them():
    draw = Types(0)
    types = [draw.type() for _ in range(COUNT)]
    pairs = zip(types, printed_by_upstream(types), strict=True)
    wrong = [(len(text), text, wanted, rt.format_type(text)) for text, wanted in pairs if rt.format_type(text) != wanted]  # fmt: skip
    assert not wrong, "\n".join(str(part) for case in sorted(wrong)[:8] for part in (len(wrong), *case[1:]))  # fmt: skip


@pytest.mark.parametrize(
    "text",
    ['!my<4x"a>b">', "!my.list< a ,b >", "!my.list<>", "!gpu.async.token", "memref<4xf32, #my.tiles<2>, #my.l1>", "memref<2xi4, #rt.layout<{0:E(4)}>, 1>"],
)  # fmt: skip
def test_other_dialects_come_back_as_written(text):
    assert rt.format_type(text) == text
    assert rt.parse_type(text, allow_unregistered=True) == rt.parse_type(
        text, True, [rt.dialects.RT]
    )


def test_a_type_that_was_built_in_python():
    pointers = MemRefType(LLVMPointerType(IntAttr(0)), [2], memory_space=IntegerAttr(0, i64))
    assert rt.format_type(pointers) == "memref<2x!llvm.ptr>"
    assert (
        rt.format_type(MemRefType(f32, [2], memory_space=IntegerAttr(3, i64))) == "memref<2xf32, 3>"
    )


@pytest.mark.parametrize("text", ["!my.type", "memref<4xf32, #my.space>", "!my<a>"])
def test_an_unknown_dialect_is_read_only_on_request(text):
    rt.parse_type(text, allow_unregistered=True)
    with pytest.raises(rt.ParseError, match="allow_unregistered=True"):
        rt.parse_type(text)


def test_reports_headers_and_messages_use_it(command):
    type = "memref<4x8xf32, affine_map<(d0, d1) -> (d0 * 8 + d1 + 2)>, 3>"
    source = f"func.func @f(%x: {type}) {{ return }}"
    for words in ("abi", "-"), ("abi", "-", "--json"), ("header", "-"):
        assert type in command(*words, input=source).output
    assert type in rt.compile(source).f.__doc__ and type in repr(rt.argument_abi(type))
    for fail in (
        lambda: rt.compile(source).f(1),
        lambda: rt.compile(source.replace("{ return }", f"-> f32 {{ return %x : {type} }}")),
        lambda: rt.argument_abi(type.replace("4x", "?x"), convention="bare-ptr"),
    ):
        with pytest.raises(rt.Error) as raised:
            fail()
        assert type[type.index("affine_map") :] in str(raised.value)
