"""A small part of Python as LLVM IR, for native code that would be unreadable if written as that.

Every value is an `i64`, and a name is a local, or an int or a function of the module. There are `if`,
`while`, and `for` over a `range` or, unrolled, over a tuple. `x[i]` is word `i` after the address `x`,
and `x.field` is a word of the record there. Division truncates, so it is for numbers from 0 up.
"""

import ast
import inspect
from collections.abc import Callable, Sequence
from functools import reduce
from types import ModuleType
from typing import TypeVar, get_type_hints

from rt_types.native.ir_text import FunctionText, ModuleText, Value

PREFIX = "rt.copier."
_Function = TypeVar("_Function", bound=Callable[..., object])

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem",
    ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "shl", ast.RShift: "ashr",
}  # fmt: skip
_PREDICATES = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


def hot(function: _Function) -> _Function:
    """Marks a function whose time counts. The others are compiled for size, which is quicker."""
    return function


def inline(function: _Function) -> _Function:
    """Marks one that is compiled anew for its caller's constants."""
    return function


_TRAITS = {"": "noinline minsize optsize", "hot": "noinline", "inline": "alwaysinline"}


def _number(number: int) -> Value:
    return Value("i64", str(int(number)))


class Records:
    """Where the fields of some classes lie, in words. No two fields have one name."""

    def __init__(self, classes: Sequence[type]) -> None:
        self.fields: dict[str, tuple[int, bool]] = {}
        """The position of each, and whether it is an array."""
        self.lengths: dict[str, int] = {}
        for record in classes:
            end = 0
            for name, hint in get_type_hints(record, include_extras=True).items():
                (length,) = getattr(hint, "__metadata__", (0,))
                assert self.fields.setdefault(name, (end, bool(length))) == (end, bool(length))
                end += length or 1
            self.lengths[record.__name__] = end


def translate(modules: Sequence[ModuleType], classes: Sequence[type]) -> ModuleText:
    text, records = ModuleText(), Records(classes)
    for module in modules:
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.FunctionDef):
                names, mark = (
                    [a.arg for a in node.args.args],
                    "".join(map(ast.unparse, node.decorator_list)),
                )
                with text.function(
                    PREFIX + node.name, "i64", ["i64"] * len(names), "linkonce_odr", _TRAITS[mark]
                ) as f:
                    _Body(f, module, records).define(names, node.body)
    return text


class _Body:
    def __init__(self, f: FunctionText, module: ModuleType, records: Records) -> None:
        self.f, self.module, self.records = f, module, records
        self.locals: dict[str, Value] = {}
        self.constants: dict[str, Value] = {}
        self.loops: list[tuple[str, str]] = []
        """Where `continue` and `break` go."""

    def define(self, parameters: Sequence[str], body: Sequence[ast.stmt]) -> None:
        for name, value in zip(parameters, self.f.parameters, strict=True):
            self.f.store(value, self.place(ast.Name(name)))
        self.block(body)
        self.f.do("ret i64 0")

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def go(self, to: str, then: str | None = None) -> None:
        self.f.do(f"br label %{to}")
        self.f.start(then or self.f.name("dead"))

    def statement(self, node: ast.stmt) -> None:
        f = self.f
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, found in zip(targets, list(map(self.value, values)), strict=True):
                    f.store(found, self.place(target))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                f.store(self.value(value), self.place(target))
            case ast.AugAssign(target, operator, value):
                f.store(self.value(ast.BinOp(target, operator, value)), self.place(target))
            case ast.Return(returned):
                f.do(f"ret {self.value(returned or ast.Constant(0))}")
                f.start(f.name("dead"))
            case ast.Break() | ast.Continue():
                self.go(self.loops[-1][isinstance(node, ast.Break)])
            case ast.If(test, then, otherwise):
                self.choose(
                    self.truth(test), lambda: self.block(then), lambda: self.block(otherwise)
                )
            case ast.While(test, body, []):
                self.loop(lambda: self.truth(test), body, lambda: None)
            case ast.For(ast.Name(name), ast.Tuple(items), body, []):
                for item in items:
                    self.constants[name] = self.value(item)
                    self.block(body)
                del self.constants[name]
            case ast.For(target, ast.Call(ast.Name("range"), bounds), body, []):
                self.count(self.place(target), list(map(self.value, bounds)), body)
            case _:
                raise NotImplementedError(ast.unparse(node))

    def choose(
        self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        other, after = self.f.name("else"), self.f.name("after")
        self.f.require(condition, other)
        then()
        self.go(after, other)
        otherwise()
        self.go(after, after)

    def loop(
        self, test: Callable[[], Value], body: Sequence[ast.stmt], step: Callable[[], None]
    ) -> None:
        head, latch, after = (self.f.name(hint) for hint in ("head", "latch", "after"))
        self.go(head, head)
        self.f.require(test(), after)
        self.loops.append((latch, after))
        self.block(body)
        self.loops.pop()
        self.go(latch, latch)
        step()
        self.go(head, after)

    def count(self, counter: Value, bounds: list[Value], body: Sequence[ast.stmt]) -> None:
        """A step is positive."""
        f, (start, stop, step) = (
            self.f,
            [*[_number(0)] * (len(bounds) == 1), *bounds, _number(1)][:3],
        )
        f.store(start, counter)
        self.loop(
            lambda: f.compare(f.load("i64", counter), "slt", stop),
            body,
            lambda: f.store(f.binary("add nsw", f.load("i64", counter), step), counter),
        )

    def word(self, start: Value, position: Value) -> Value:
        return self.f.value(
            "ptr", f"getelementptr i64, {self.f.cast('inttoptr', start, 'ptr')}, {position}"
        )

    def place(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name):
                if name not in self.locals:
                    self.locals[name] = self.f.stack(8)
                return self.locals[name]
            case ast.Subscript(start, position):
                return self.word(self.value(start), self.value(position))
            case ast.Attribute(record, field):
                return self.word(self.value(record), _number(self.records.fields[field][0]))
        raise NotImplementedError(ast.unparse(node))

    def truth(self, node: ast.expr) -> Value:
        return self.f.compare(self.value(node), "ne", 0)

    def value(self, node: ast.expr) -> Value:
        f = self.f
        match node:
            case ast.Constant(int(number)):
                return _number(number)
            case ast.Name(name) if name not in self.locals and inspect.isfunction(
                getattr(self.module, name, None)
            ):
                return Value("i64", f"ptrtoint (ptr @{PREFIX}{name} to i64)")
            case ast.Name(name) if name not in self.locals or name in self.constants:
                return self.constants.get(name) or _number(getattr(self.module, name))
            case ast.Attribute(_, field) if self.records.fields[field][1]:
                return f.cast("ptrtoint", self.place(node), "i64")
            case ast.Name() | ast.Subscript() | ast.Attribute():
                return f.load("i64", self.place(node))
            case ast.BinOp(left, operator, right):
                return f.binary(_OPERATORS[type(operator)], self.value(left), self.value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return f.binary("sub", _number(0), self.value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return f.cast("zext", f.compare(self.value(operand), "eq", 0), "i64")
            case ast.Compare(first, operators, others):
                sides = list(map(self.value, (first, *others)))
                truths = (
                    f.compare(a, _PREDICATES[type(o)], b)
                    for a, o, b in zip(sides, operators, sides[1:], strict=False)
                )
                return f.cast("zext", reduce(lambda a, b: f.binary("and", a, b), truths), "i64")
            case ast.BoolOp(operator, [first, *others]):
                rest = ast.BoolOp(operator, others) if others[1:] else others[0]
                return self.either(
                    first, *((rest, None) if isinstance(operator, ast.And) else (None, rest))
                )
            case ast.IfExp(test, then, otherwise):
                return self.either(test, then, otherwise)
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("machine"), name), arguments, []):
                return self.call(name, arguments)
        raise NotImplementedError(ast.unparse(node))

    def either(self, test: ast.expr, then: ast.expr | None, otherwise: ast.expr | None) -> Value:
        """A side that is None has the value of the test."""
        f, result, tested = self.f, self.f.stack(8), self.value(test)
        self.choose(
            f.compare(tested, "ne", 0),
            lambda: f.store(self.value(then) if then else tested, result),
            lambda: f.store(self.value(otherwise) if otherwise else tested, result),
        )
        return f.load("i64", result)

    def call(self, name: str, arguments: Sequence[ast.expr]) -> Value:
        f = self.f
        if name in ("new", "length"):
            values = [_number(self.records.lengths[ast.unparse(arguments[0])])]
        else:
            values = list(map(self.value, arguments))
        match name:
            case "length":
                return values[0]
            case "new" | "words":
                return f.cast("ptrtoint", f.stack(8 * int(values[0].text)), "i64")
            case "after":
                return f.cast("ptrtoint", self.word(*values), "i64")
            case "min" | "max":
                return reduce(lambda a, b: f.intrinsic(f"s{name}", a, b), values)
            case "abs":
                return f.intrinsic(name, *values, Value("i1", "false"))
        return f.call("i64", PREFIX + name, *values)
