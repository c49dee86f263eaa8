"""Conversions, which give an ABI to a type that has none by mapping it to one that has."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, FunctionType, NoneAttr, TupleType, UnregisteredAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute

from rt_types.arguments import shown
from rt_types.errors import ArgumentError, ConversionError, ParseError
from rt_types.types.handles import ASYNC_TYPES, RT_TYPES, KernelContextType
from rt_types.types.layouts import LayoutAttr
from rt_types.types.lexer import STRING
from rt_types.types.parser import MAX_TYPE_NESTING, as_type, parse_rule
from rt_types.types.printer import mlir_text
from rt_types.types.tensors import AnyTensorType
from rt_types.types.validity import nested_validity_error

Conversion: TypeAlias = Callable[[Attribute], object]
"""Gives a type, its text, a tuple of those, or None to pass."""

MAX_MEMBERS = 4096

_NUMBERS = builtin.IntegerType | builtin.IndexType | builtin.AnyFloat | builtin.ComplexType
_CANONICAL_NAMES = {
    "fun", "llvm.array", "llvm.func", "llvm.packed_struct", "llvm.ptr", "llvm.struct", "llvm.void",
    "memref", "tuple", "unranked_memref", *(type.name for type in (*ASYNC_TYPES, *RT_TYPES)),
}  # fmt: skip

TORCH_SCALARS = {"!torch.bool": "i1", "!torch.float": "f64", "!torch.int": "i64"}
_TORCH_TENSOR = re.compile(r"!torch\.vtensor<(?:\*|\[(?P<sizes>[0-9?,]*)\]),(?P<element>.+)>")


def is_foreign(type: Attribute) -> bool:
    """Whether only a conversion can give `type` an ABI."""
    if isinstance(type, _NUMBERS):
        return type.name == "tf32"
    if isinstance(type, builtin.VectorType):
        return type.get_num_scalable_dims() > 0
    if isinstance(type, AnyTensorType):
        is_encoded = not isinstance(getattr(type, "encoding", None), NoneAttr | LayoutAttr | None)
        return is_encoded or is_foreign(type.element_type)
    return type.name not in _CANONICAL_NAMES


def members(types: Iterable[Attribute]) -> list[Attribute]:
    """The types, with each tuple replaced by its members, also in the signature of a function."""
    return [
        flattened(member) if isinstance(member, FunctionType) else member
        for type in types
        for member in (members(type.types) if isinstance(type, TupleType) else (type,))
    ]


def flattened(signature: FunctionType) -> FunctionType:
    return FunctionType.from_lists(members(signature.inputs), members(signature.outputs))


def _key(type: Attribute) -> str:
    """Its text without spaces, which the text of another dialect keeps as they were typed."""
    return re.sub(rf"({STRING})|(?<=\w)(\s)\s*(?=\w)|\s+", r"\1\2", mlir_text(type))


def from_rules(rules: Iterable[str]) -> list[Conversion]:
    """The conversions that texts such as `!db.cursor=!llvm.ptr` state."""
    table = {_key(source): target for source, target in map(parse_rule, rules)}
    return [lambda type: table.get(_key(type))] if table else []


def _from_torch(type: Attribute) -> Attribute | str | None:
    """As torch-mlir lowers its types, which drops the signedness of integers."""
    text = _key(type) if isinstance(type, UnregisteredAttr) else ""
    if match := _TORCH_TENSOR.fullmatch(text):
        sizes = "*" if match["sizes"] is None else match["sizes"]
        shape = "".join(f"{size}x" for size in sizes.split(",") if size)
        with suppress(ParseError):
            tensor = as_type(f"tensor<{shape}{re.sub('^[su]i', 'i', match['element'])}>")
            return None if is_foreign(tensor) else tensor
    return TORCH_SCALARS.get(text)


class Converter:
    """Applies the first conversion that does not pass, again and again, and inside other types."""

    def __init__(self, conversions: Iterable[Conversion] = ()) -> None:
        is_listed = isinstance(conversions, Iterable) and not isinstance(conversions, Mapping)
        self.conversions = list(conversions) if is_listed else []
        if not (is_listed and all(map(callable, self.conversions))):
            raise ArgumentError(
                f"conversions is a list of functions, not {shown(conversions)}\n"
                "note: for a table, give [lambda type: table.get(rt.format_type(type))]"
            )
        self.rules: list[str] = []
        """What the user's conversions have answered, in the form that `from_rules` takes."""
        self._known: dict[Attribute, Attribute] = {}
        self._chain: list[Attribute] = []

    def __call__(self, attribute: Attribute, asks: bool = False) -> Attribute:
        """`attribute` itself if nothing in it changes. With `asks` it need not be foreign."""
        if isinstance(attribute, TupleType) and KernelContextType() in attribute.types.data:
            raise _failure(attribute, "the context is an argument of its own, and never a member")
        is_type = isinstance(attribute, TypeAttribute)
        if is_type and (asks or is_foreign(attribute)):
            if attribute not in self._known:
                self._known[attribute] = self._converted(attribute)
            if (found := self._known[attribute]) != attribute:
                return found
        return self._inside(attribute)

    def _inside(self, attribute: Attribute) -> Attribute:
        if isinstance(attribute, ArrayAttr):
            before: Sequence[Attribute] = attribute.data
        else:
            before = attribute.parameters if isinstance(attribute, ParametrizedAttribute) else ()
        after = list(map(self, before))
        if all(new is old for new, old in zip(after, before, strict=True)):
            return attribute
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(after)
        assert isinstance(attribute, ParametrizedAttribute)
        changed = attribute.new(after)
        if reason := nested_validity_error(changed):
            raise _failure(attribute, f"a type inside it becomes one that it cannot hold: {reason}")
        return changed

    def _converted(self, type: Attribute) -> Attribute:
        if type in self._chain or len(self._chain) >= MAX_TYPE_NESTING:
            steps = " to ".join(map(mlir_text, (*self._chain, type)[:4]))
            raise _failure(self._chain[0], f"the conversions never end: {steps}, and so on")
        if (answer := self._answer(type)) is None:
            return type
        self._chain.append(type)
        try:
            result = self(answer)
        finally:
            self._chain.pop()
        if len(parts := members([result])) > MAX_MEMBERS:
            raise _failure(type, f"it becomes {len(parts)} values, and the limit is {MAX_MEMBERS}")
        for part in filter(is_foreign, parts):
            raise _failure(type, f"it becomes {mlir_text(part)}, which has no ABI either")
        return result

    def _answer(self, type: Attribute) -> Attribute | None:
        for conversion in self.conversions:
            who = f"the conversion {getattr(conversion, '__name__', None) or shown(conversion)}"
            try:
                given = conversion(type)
            except Exception as error:
                raise _failure(type, f"{who} raised {error!r}") from error
            if given is not None:
                try:
                    answer = _as_answer(given)
                except (ParseError, RecursionError) as error:
                    reason = str(error).partition("\n")[0]
                    raise _failure(type, f"{who} gave {shown(given)}: {reason}") from None
                self.rules.append(f"{mlir_text(type)}={mlir_text(answer)}")
                return answer
        built_in = _from_torch(type)
        return None if built_in is None else as_type(built_in)


def _as_answer(given: object) -> Attribute:
    if isinstance(given, tuple | list):
        return TupleType(ArrayAttr(map(_as_answer, given)))  # type: ignore[arg-type]
    return as_type(given)  # type: ignore[arg-type]


def _failure(type: Attribute, reason: str) -> ConversionError:
    return ConversionError(
        f"cannot convert {mlir_text(type)}: {reason}\n"
        "note: a conversion gives a type that has an ABI, its text, a tuple of those, or None to pass"
    )


def unconverted(type: Attribute) -> ConversionError:
    text = mlir_text(type)
    return ConversionError(
        f"{text} has no ABI: it is not a type that the runtime knows\n"
        "note: lower it to an integer, a float, a vector, a pointer or a memref; or give a conversion, "
        f"in conversions= or as --map '{text}=TYPE'"
    )
