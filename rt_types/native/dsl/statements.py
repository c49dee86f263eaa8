"""The translation of one function's body, from Python's syntax tree.

An expression evaluates to an `Operand`, or to a Python object if it is known at compile time.
"""

import ast
import builtins
import inspect
import linecache
import operator
import typing
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

from rt_types.abi.native_types import BOOL, INT, FloatType, IntType, Type, VectorType
from rt_types.native.dsl import declarations
from rt_types.native.dsl.builder import Builder, Operand, describe, ir_type, lane_of
from rt_types.native.dsl.declarations import NULL, Function, Globals, kind_of
from rt_types.native.dsl.intrinsics import ref

_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add), ast.Sub: ("-", operator.sub), ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv), ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod), ast.Pow: ("**", operator.pow), ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_), ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift), ast.RShift: (">>", operator.rshift),
    ast.Eq: ("==", operator.eq), ast.NotEq: ("!=", operator.ne), ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le), ast.Gt: (">", operator.gt), ast.GtE: (">=", operator.ge),
    ast.Is: ("==", operator.is_), ast.IsNot: ("!=", operator.is_not),
    ast.In: ("in", lambda a, b: a in b), ast.NotIn: ("not in", lambda a, b: a not in b),
}  # fmt: skip


class TranslationError(Exception):
    """A mistake in native code. The message starts with its file and line."""


@cache
def _definition(function: Function) -> tuple[ast.FunctionDef, Counter[str]]:
    """A function's tree, and how often each name is assigned. To take its address counts too."""
    code = function.__code__
    first = code.co_firstlineno
    lines = linecache.getlines(code.co_filename, function.__globals__)[first - 1 :]
    indent = len(lines[0]) - len(lines[0].lstrip())
    last = max(end or 0 for _, end, _, _ in code.co_positions()) - first
    while lines[last + 1 :] and not lines[last + 1][: indent + 1].strip(" \n)"):
        last += 1  # Python compiles no code for a last `else: pass`, or for closing brackets.
    text = "".join(line[indent:] or "\n" for line in lines[: last + 1])
    node = ast.parse("\n" * (first - 1) + text).body[0]
    assert isinstance(node, ast.FunctionDef)
    assigned = Counter(argument.arg for argument in node.args.args)
    for child in ast.walk(node):
        match child:
            case ast.Name(name, ast.Store()) | ast.Call(ast.Name("ref"), [ast.Name(name)]):
                assigned[name] += 1
    return node, assigned


_signature = cache(inspect.signature)


def _is_dynamic(*values: object) -> bool:
    return any(isinstance(value, Operand) for value in values)


def expand(b: Builder, macro: Function, /, *arguments: object, **named: object) -> object:
    given = _signature(macro).bind(*arguments, **named)
    given.apply_defaults()
    return Body(b, macro).run(given.arguments)


class Body:
    """A function, or one expansion of a macro."""

    def __init__(self, b: Builder, function: Function, result: Type = None) -> None:
        self.b, self.f, self.function, self.result = b, b.f, function, result
        self.node, self.assigned = _definition(function)
        self.slots: dict[str, Operand] = {}
        """The addresses of the locals that are in memory."""
        self.bound: dict[str, tuple[object, tuple[str, ...]]] = {}
        """The values of the other locals, and the region in which each was assigned."""
        self.region: tuple[str, ...] = ()
        """The run-time branches and loops around the present statement."""
        self.loops: list[tuple[str, str] | None] = []
        """Where `continue` and `break` go; None for an unrolled loop."""
        self.targets: set[str] = set()
        self.returned: list[object] = []
        """The result of a macro, once it has one."""

    def run(self, arguments: dict[str, object]) -> object:
        for name, value in arguments.items():
            self.assign(ast.Name(name), value)
        self.block(self.node.body)
        if self.b.is_reachable and kind_of(self.function) != "macro":
            with self.at(self.node):
                if self.result is not None:
                    raise TypeError(f"{self.node.name} may end without returning a value")
            self.b.terminate("ret void")
        return next(iter(self.returned), None)

    @contextmanager
    def at(self, node: ast.stmt) -> Iterator[None]:
        try:
            yield
        except (TypeError, LookupError, AttributeError, ValueError, ArithmeticError) as error:
            place = f"{self.function.__code__.co_filename}:{node.lineno}"
            raise TranslationError(f"{place}: {error}") from error

    # Statements

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.b.is_reachable and not self.returned:
                with self.at(statement):
                    self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass():
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                found = self.value(value)
                for target in targets:
                    self.assign(target, found)
            case ast.AnnAssign(ast.Name(name), annotation, value):
                type = self.b.resolve(self.value(annotation))
                self.slots[name] = slot = self.b.stack(type)
                if value:
                    self.b.store(self.value(value, type), slot)
            case ast.AugAssign(ast.Name() as target, op, value):
                self.assign(target, self.apply(self.value(target), op, self.value(value)))
            case ast.AugAssign(target, op, value):
                address = self.address(target)
                old = self.b.load(address)
                self.b.store(self.apply(old, op, self.value(value, old.type)), address)
            case ast.Return(value):
                self.leave(self.value(value, self.result) if value else None)
            case ast.Break() | ast.Continue():
                if not (labels := self.loops[-1]):
                    raise TypeError("an unrolled loop has no break or continue")
                self.jump(labels[isinstance(node, ast.Break)])
            case ast.If(test, then, otherwise):
                self.conditional(self.truth(test), then, otherwise)
            case ast.While(test, body, []):
                self.loop(lambda: self.truth(test), body, lambda: None)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                self.counted_loop(name, [self.value(bound) for bound in bounds], body)
            case ast.For(target, items, body, []):
                self.loops.append(None)
                for item in self.value(items):
                    self.assign(target, item, is_unrolled=True)
                    self.block(body)
                self.loops.pop()
            case ast.Assert(test):
                if not self.value(test):
                    raise TypeError(f"{ast.unparse(test)} does not hold")
            case _:
                raise TypeError(f"native code has no {node.__class__.__name__} statement like this")

    def leave(self, value: object) -> None:
        if kind_of(self.function) == "macro":
            if self.region:
                raise TypeError("a macro cannot return from a run-time branch or loop")
            self.returned.append(value)
        elif self.result is None and value is None:
            self.b.terminate("ret void")
        else:
            self.b.terminate(f"ret {self.b.coerce(value, self.result).ir}")

    def assign(self, target: ast.expr, value: Any, is_unrolled: bool = False) -> None:
        match target:
            case ast.Tuple(targets):
                for part, item in zip(targets, value, strict=True):
                    self.assign(part, item, is_unrolled)
            case ast.Name(name) if is_unrolled:
                self.slots.pop(name, None)
                self.bound[name] = value, self.region
            case ast.Name(name) if name not in self.slots and self.needs_no_slot(name, value):
                if self.is_visible(name) and self.bound[name][1] != self.region:
                    raise TypeError(f"'{name}' changes in a run-time branch or loop; annotate it")
                self.bound[name] = value, self.region
            case ast.Name(name):
                if name not in self.slots:
                    self.slots[name] = self.b.stack(self.b.type_of(value))
                self.b.store(value, self.slots[name])
            case _:
                self.b.store(value, self.address(target))

    def is_visible(self, name: str) -> bool:
        """Whether a name was bound in a region that the code has not left."""
        region = self.bound[name][1] if name in self.bound else None
        return region is not None and self.region[: len(region)] == region

    def needs_no_slot(self, name: str, value: object) -> bool:
        """Vectors and compile-time lists never take one, so an unrolled loop may change their types."""
        if isinstance(value, Operand):
            is_final = self.assigned[name] == 1 and not self.region
            return is_final or isinstance(value.type, VectorType)
        is_scalar = (
            isinstance(value, int | float | str) or value is NULL or inspect.isfunction(value)
        )
        return self.assigned[name] == 1 or not is_scalar

    # Control flow

    def jump(self, label: str) -> None:
        if self.b.is_reachable:
            self.targets.add(label)
            self.b.terminate(f"br label %{label}")

    def start(self, label: str) -> None:
        """Fall through to a block, which is left out if nothing reaches it."""
        self.jump(label)
        if label in self.targets:
            self.f.start(label)
            self.b.is_reachable = True

    def require(self, condition: Operand, otherwise: str) -> None:
        self.targets.add(otherwise)
        self.f.require(condition.ir, otherwise)

    def nested(self, statements: Sequence[ast.stmt]) -> None:
        self.region += (self.f.name(),)
        self.block(statements)
        self.region = self.region[:-1]

    def conditional(
        self, condition: Operand | bool, then: Sequence[ast.stmt], otherwise: Sequence[ast.stmt]
    ) -> None:
        if isinstance(condition, bool):
            self.block(then if condition else otherwise)
            return
        other, after = self.f.name("else"), self.f.name("after")
        self.require(condition, other if otherwise else after)
        self.nested(then)
        self.jump(after)
        self.start(other)
        self.nested(otherwise)
        self.start(after)

    def loop(
        self, test: Callable[[], Operand | bool], body: Sequence[ast.stmt], step: Callable[[], None]
    ) -> None:
        head, latch, after = (self.f.name(hint) for hint in ("head", "latch", "after"))
        self.start(head)
        if isinstance(condition := test(), Operand):
            self.require(condition, after)
        elif not condition:
            return
        self.loops.append((latch, after))
        self.nested(body)
        self.loops.pop()
        self.start(latch)
        if self.b.is_reachable:
            step()
        self.jump(head)
        self.start(after)

    def counted_loop(self, name: str, bounds: list[Any], body: Sequence[ast.stmt]) -> None:
        """A dynamic step is positive."""
        b, (start, stop, step) = self.b, [*[0] * (len(bounds) == 1), *bounds, 1][:3]
        if name not in self.slots:
            self.slots[name] = b.stack(INT)
        counter, end, stride = self.slots[name], b.coerce(stop, INT), b.coerce(step, INT)
        relation = ">" if isinstance(step, int) and step < 0 else "<"
        b.store(b.coerce(start, INT), counter)

        def advance() -> None:
            self.f.store(self.f.binary("add nsw", b.load(counter).ir, stride.ir), counter.ir)

        self.loop(lambda: b.compare(b.load(counter), relation, end), body, advance)

    def choose(
        self, condition: Operand | bool, sides: Sequence[Callable[[], object]], hint: Type
    ) -> object:
        """Evaluate one of two sides. Each is converted in a block of its own, once both are known."""
        if isinstance(condition, bool):
            return sides[not condition]()
        other, after, *ends = (self.f.name(name) for name in ("else", "after", "end", "end"))
        self.require(condition, other)
        values = [sides[0]()]
        self.jump(ends[0])
        self.start(other)
        values.append(sides[1]())
        self.jump(ends[1])
        adopts_hint = isinstance(hint, IntType | FloatType) and not _is_dynamic(*values)
        type, incoming = hint if adopts_hint else self.b.common_type(*values), []
        for end, value in zip(ends, values, strict=True):
            self.start(end)
            incoming.append(f"[{self.b.coerce(value, type).ir.text}, %{end}]")
            self.jump(after)
        self.start(after)
        phi = f"phi {ir_type(type)} {', '.join(incoming)}"
        return Operand(type, self.f.value(ir_type(type), phi))

    # Expressions

    def as_truth(self, value: object) -> Operand | bool:
        if not isinstance(value, Operand):
            return bool(value) and value is not NULL
        if isinstance(value.type, VectorType):
            raise TypeError("a vector is neither true nor false")
        return self.b.convert(value, BOOL)

    def truth(self, node: ast.expr) -> Operand | bool:
        """Unlike in a value, the sides of `and` and `or` need no common type here."""
        if isinstance(node, ast.BoolOp):
            return self.as_truth(self.short_circuit(node.op, node.values, self.truth))
        return self.as_truth(self.value(node))

    def short_circuit(
        self, op: ast.boolop, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]
    ) -> object:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        sides = [lambda: first, lambda: self.short_circuit(op, nodes[1:], evaluate)]
        return self.choose(
            self.as_truth(first), sides[:: -1 if isinstance(op, ast.And) else 1], None
        )

    def apply(self, left: object, op: ast.operator | ast.cmpop, right: object) -> object:
        name, fold = _OPERATORS[type(op)]
        if not _is_dynamic(left, right):
            return fold(left, right)
        if name in ("**", "in", "not in"):
            raise TypeError(f"the operator {name} is only for compile-time values")
        return (self.b.compare if isinstance(op, ast.cmpop) else self.b.binary)(left, name, right)

    def lookup(self, name: str) -> object:
        if name in self.slots:
            return self.b.load(self.slots[name])
        if name in self.bound:
            if not self.is_visible(name):
                raise TypeError(f"'{name}' is assigned in a run-time branch or loop; annotate it")
            return self.bound[name][0]
        for scope in () if name in self.assigned else (self.function.__globals__, vars(builtins)):
            if name in scope:
                return self.b.config if scope[name] is declarations.config else scope[name]
        raise TypeError(f"'{name}' is not defined")

    def address(self, node: ast.expr) -> Operand:
        match node:
            case ast.Name(name) if name in self.slots:
                return self.slots[name]
            case ast.Attribute(owner, name):
                return self.member(self.value(owner), name)
            case ast.Subscript(start, position):
                return self.b.element(self.value(start), self.value(position))
        raise TypeError(f"{ast.unparse(node)} has no address")

    def member(self, owner: Any, name: str) -> Operand:
        if isinstance(owner, type) and issubclass(owner, Globals):
            return self.b.variable(owner, name)
        return self.b.field(self.b.operand(owner), name)

    def value(self, node: ast.expr, hint: Type = None) -> Any:
        """`hint` is the type that a choice between Python numbers adopts."""
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.lookup(name)
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner), name)
            case ast.Subscript(start, position):
                return self.subscript(self.value(start), self.value(position))
            case ast.Call(callee, arguments, keywords):
                named = {str(keyword.arg): self.value(keyword.value) for keyword in keywords}
                return self.call(self.value(callee), arguments, named)
            case ast.BinOp(left, op, right):
                return self.apply(self.value(left), op, self.value(right))
            case ast.Compare(first, ops, others):
                sides = [self.value(side) for side in (first, *others)]
                truths = map(self.apply, sides, ops, sides[1:])
                return reduce(lambda a, b: self.apply(a, ast.BitAnd(), b), truths)
            case ast.UnaryOp(ast.Not(), operand):
                return self.apply(self.truth(operand), ast.BitXor(), True)
            case ast.UnaryOp(ast.USub(), operand):
                return self.negate(self.value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.apply(self.negate(self.value(operand)), ast.Sub(), 1)
            case ast.BoolOp(op, sides):
                return self.short_circuit(op, sides, self.value)
            case ast.IfExp(test, then, otherwise):
                options = [lambda: self.value(then, hint), lambda: self.value(otherwise, hint)]
                return self.choose(self.truth(test), options, hint)
            case ast.Tuple(items):
                return tuple(self.values(items))
            case ast.List(items):
                return self.values(items)
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.value(part) for part in (lower, upper, step)))
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                outer = dict(self.slots), dict(self.bound)
                found = list(self.comprehension(item, clauses))
                self.slots, self.bound = outer
                return found
        raise TypeError(f"native code has no expression like {ast.unparse(node)}")

    def values(self, nodes: Sequence[ast.expr], hints: Sequence[Type] = ()) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += self.value(node.value)
            else:
                found.append(self.value(node, next(iter(hints[len(found) :]), None)))
        return found

    def comprehension(self, item: ast.expr, clauses: Sequence[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield self.value(item)
            return
        for value in self.value(clauses[0].iter):
            self.assign(clauses[0].target, value, is_unrolled=True)
            if all(map(self.value, clauses[0].ifs)):
                yield from self.comprehension(item, clauses[1:])

    def negate(self, value: Any) -> object:
        if not isinstance(value, Operand):
            return -value
        return self.b.binary(0 if value.ir.lane_type[0] == "i" else -0.0, "-", value)

    def attribute(self, owner: Any, name: str) -> object:
        if isinstance(owner, Operand) and isinstance(owner.type, VectorType) and name == "lanes":
            return owner.type.lanes
        if isinstance(owner, Operand) or (isinstance(owner, type) and issubclass(owner, Globals)):
            return self.b.load(self.member(owner, name))
        return getattr(owner, name)

    def subscript(self, start: Any, position: object) -> object:
        if not isinstance(start, Operand):
            if isinstance(position, Operand):
                raise TypeError("a compile-time sequence needs a compile-time index; use table()")
            return start[position]
        if isinstance(start.type, VectorType):
            instruction = f"extractelement {start.ir}, {self.b.coerce(position, INT).ir}"
            return Operand(start.type.lane, self.f.value(start.ir.lane_type, instruction))
        return self.b.load(self.b.element(start, position))

    def call(self, callee: Any, nodes: Sequence[ast.expr], named: dict[str, object]) -> object:
        b = self.b
        if callee is ref:
            return self.address(*nodes)
        if callee is typing.cast:
            annotation, value = self.values(nodes)
            return b.convert(b.operand(value), b.resolve(annotation))
        kind = kind_of(callee) if inspect.isfunction(callee) else "comptime"
        if isinstance(callee, Operand) or kind in ("native", "extern"):
            if named:
                raise TypeError("a native function takes no keywords")
            hints = getattr(getattr(b.type_of(callee), "to", None), "parameters", ())
            return b.call(callee, self.values(nodes, hints))
        arguments = self.values(nodes)
        if kind == "intrinsic":
            return callee(b, *arguments, **named)
        if kind == "macro":
            return expand(b, callee, *arguments, **named)
        if isinstance(callee, tuple) or typing.get_origin(callee) is typing.Annotated:
            return self.conversion(b.resolve(callee), *arguments)
        if _is_dynamic(*arguments):
            return self.builtin(callee, *arguments)
        return callee(*arguments, **named)

    def conversion(self, type: Type, value: object) -> Operand:
        if isinstance(value, Operand):
            return self.b.convert(value, type)
        return self.b.coerce(value, type)

    def builtin(self, callee: Any, first: Any, *others: object) -> object:
        if callee in (min, max):
            return reduce(lambda a, b: self.b.binary(a, callee.__name__, b), others, first)
        if callee is abs and isinstance(lane_of(first.type), FloatType):
            return Operand(first.type, self.f.intrinsic("fabs", first.ir))
        if callee is abs and getattr(first.type, "is_signed", False):
            return self.b.binary(first, "max", self.negate(first))
        if callee in (bool, int, float):
            return self.conversion(self.b.resolve(callee), first, *others)
        raise TypeError(
            f"{callee.__name__} does not take a run-time {describe(self.b.type_of(first))}"
        )
