"""Typed operations on operands: conversions, arithmetic, memory access and calls.

An operation takes an `Operand`, or a Python constant, which adopts the type that is needed.
Each raises `TypeError` if its operands do not suit it.
"""

import inspect
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn, get_type_hints

from rt_types.abi.native_types import (
    BOOL,
    FLOAT,
    INT,
    VOID_POINTER,
    ArrayType,
    FloatType,
    FunctionType,
    IntType,
    PointerType,
    StructType,
    Type,
    VectorType,
    fields_of,
    resolve,
    storage_of,
    struct_storage,
)
from rt_types.abi.targets import Target
from rt_types.digests import digest_of
from rt_types.native.dsl.declarations import (
    NULL,
    Config,
    Function,
    Globals,
    attributes_of,
    symbol_of,
)
from rt_types.native.ir_text import FunctionText, Value, byte_array, double, listed, symbol

# For each operator, the opcode on signed integers, on unsigned ones and on floats.
_OPCODES = {
    "+": ("add", "add", "fadd"), "-": ("sub", "sub", "fsub"), "*": ("mul", "mul", "fmul"),
    "/": ("", "", "fdiv"), "//": ("sdiv", "udiv", ""), "%": ("srem", "urem", ""),
    "&": ("and", "and", ""), "|": ("or", "or", ""), "^": ("xor", "xor", ""),
    "<<": ("shl", "shl", ""), ">>": ("ashr", "lshr", ""),
    "==": ("eq", "eq", "oeq"), "!=": ("ne", "ne", "une"), "<": ("slt", "ult", "olt"),
    "<=": ("sle", "ule", "ole"), ">": ("sgt", "ugt", "ogt"), ">=": ("sge", "uge", "oge"),
    "min": ("smin", "umin", "minnum"), "max": ("smax", "umax", "maxnum"),
}  # fmt: skip
_BYTE = IntType(8, False)


class Operand:
    """A value that is known only at run time."""

    __slots__ = ("ir", "type")

    def __init__(self, type: Type, ir: Value) -> None:
        self.type, self.ir = type, ir

    def __bool__(self) -> NoReturn:
        raise TypeError("a run-time value is used where a compile-time one is needed")


def ir_type(type: Type) -> str:
    match type:
        case IntType(bits):
            return f"i{bits}"
        case FloatType(bits):
            return "double" if bits == 64 else "float"
        case VectorType(lane, lanes):
            return f"<{lanes} x {ir_type(lane)}>"
        case PointerType():
            return "ptr"
        case None:
            return "void"
    raise TypeError(f"{describe(type)} is stored in memory, and is not a value")


def describe(type: Type) -> str:
    match type:
        case IntType(bits, is_signed):
            return {BOOL: "bool", INT: "int"}.get(type, f"{'i' if is_signed else 'u'}{bits}")
        case VectorType(lane, lanes):
            return f"vector({describe(lane)}, {lanes})"
        case PointerType(StructType(declaration)):
            return declaration.__name__
        case PointerType(to):
            return f"Ptr[{describe(to)}]"
        case StructType(declaration):
            return f"Inline[{declaration.__name__}]"
        case ArrayType(length, element):
            return f"an array of {length} {describe(element)}"
        case FunctionType(parameters, result):
            return f"({listed(map(describe, parameters))}) -> {describe(result)}"
    return ir_type(type)


@cache
def signature_of(function: Function, target: Target) -> FunctionType:
    code, hints = function.__code__, get_type_hints(function, include_extras=True)
    names = [*code.co_varnames[: code.co_argcount], "return"]
    if missing := [name for name in names if name not in hints]:
        raise TypeError(f"{function.__name__} has no annotation for '{missing[0]}'")
    *parameters, result = (resolve(hints[name], target) for name in names)
    return FunctionType(tuple(parameters), result, bool(code.co_flags & inspect.CO_VARARGS))


def extension(type: Type, target: Target) -> str:
    """How C widens a small integer in a register. We always do so, and never rely on it."""
    if not isinstance(type, IntType) or type.bits >= target.c.extended_bits:
        return ""
    return "signext " if type.is_signed or type.bits == 32 else "zeroext "


def declaration_of(function: Function, target: Target) -> str:
    signature, names = signature_of(function, target), attributes_of(function)
    parameters = [*map(ir_type, signature.parameters), *["..."] * signature.is_variadic]
    head = "extern_weak " * hasattr(function, "is_weak") + "noalias " * ("noalias" in names)
    name = symbol(symbol_of(function))
    return f"declare {head}{ir_type(signature.result)} {name}({listed(parameters)}) nounwind"


def lane_of(type: Type) -> Type:
    return type.lane if isinstance(type, VectorType) else type


def _converts(source: Type, to: Type) -> bool:
    """Whether a conversion loses nothing, and so may be implicit."""
    match source, to:
        case IntType(bits, is_signed), IntType(to_bits, to_signed):
            return source == to or (bits < to_bits and to_signed >= is_signed)
        case FloatType(bits), FloatType(to_bits):
            return bits <= to_bits
        case PointerType(StructType(derived)), PointerType(StructType(base)):
            return issubclass(derived, base)
        case PointerType(FunctionType() as given), PointerType(FunctionType() as needed):
            pairs = zip(needed.parameters, given.parameters, strict=False)
            return len(given.parameters) == len(needed.parameters) and all(
                ir_type(a) == ir_type(b) and _converts(a, b)
                for a, b in [*pairs, (given.result, needed.result)]
            )
        case PointerType(a), PointerType(b):
            return a == b or None in (a, b)
        case IntType() | FloatType(), VectorType(lane):
            return _converts(source, lane)
    return source == to


class Builder:
    def __init__(self, f: FunctionText, config: Config) -> None:
        self.f, self.config, self.target = f, config, config.target
        self.functions: dict[Function, None] = {}
        """Those that the code names."""
        self.is_reachable = True

    def resolve(self, annotation: object) -> Type:
        return resolve(annotation, self.target)

    def size_of(self, type: Type) -> int:
        return storage_of(type, self.target).size_bytes

    # Constants and conversions

    def type_of(self, value: object) -> Type:
        if isinstance(value, Operand):
            return value.type
        if value is NULL:
            return VOID_POINTER
        if inspect.isfunction(value):
            return PointerType(signature_of(value, self.target))
        if isinstance(value, int | float | str):
            return self.resolve(next(t for t in (bool, int, float, str) if isinstance(value, t)))
        raise TypeError(f"{value!r} has no run-time value")

    def operand(self, value: object) -> Operand:
        return value if isinstance(value, Operand) else self.coerce(value, self.type_of(value))

    def coerce(self, value: object, type: Type) -> Operand:
        """Convert implicitly."""
        if isinstance(value, int | float) and not isinstance(type, PointerType):
            return Operand(type, Value(ir_type(type), self._number(value, type)))
        if not _converts(given := self.type_of(value), type):
            raise TypeError(f"expected {describe(type)}, got {describe(given)}")
        if isinstance(value, Operand):
            return self.convert(value, type)
        if isinstance(value, str):
            return Operand(type, self.constant(value.encode() + b"\0", 1))
        if inspect.isfunction(value):
            self.functions[value] = None
            return Operand(type, Value("ptr", symbol(symbol_of(value))))
        return Operand(type, Value("ptr", "null"))

    def _number(self, number: float, type: Type) -> str:
        match type:
            case VectorType(lane):
                return f"splat ({ir_type(lane)} {self._number(number, lane)})"
            case FloatType(bits):
                return double(
                    number if bits == 64 else struct.unpack("f", struct.pack("f", number))[0]
                )
            case IntType(bits, is_signed) if isinstance(number, int):
                if 0 <= number + (is_signed << bits - 1) < 1 << bits:
                    return str(int(number))
        raise TypeError(f"{number} does not fit {describe(type)}")

    def constant(self, data: bytes, align_bytes: int) -> Value:
        name = f"rt.constant.{digest_of([data])[:8].hex()}.{align_bytes}"
        content = f"[{len(data)} x i8] {byte_array(data)}, align {align_bytes}"
        self.f.module.definitions[name] = (
            f"{symbol(name)} = private unnamed_addr constant {content}"
        )
        return Value("ptr", symbol(name))

    def convert(self, value: Operand, type: Type) -> Operand:
        """Convert a number as C does, and a vector lane by lane. A number fills a vector."""
        if value.type == type:
            return value
        if isinstance(type, VectorType) and not isinstance(value.type, VectorType):
            lane, one = self.convert(value, type.lane).ir, f"<1 x {ir_type(type.lane)}>"
            first = self.f.cast("bitcast", lane, one)
            return Operand(type, self.f.shuffle(first, first, [0] * type.lanes))
        if type == BOOL:
            return self.compare(value, "!=", NULL if isinstance(value.type, PointerType) else 0)
        if value.ir.lanes != (type.lanes if isinstance(type, VectorType) else None):
            raise TypeError(f"cannot convert {describe(value.type)} to {describe(type)}")
        match lane_of(value.type), lane_of(type):
            case IntType(bits, is_signed), IntType(to_bits):
                opcode = "trunc" if to_bits < bits else "sext" if is_signed else "zext"
            case IntType(_, is_signed), FloatType():
                opcode = "sitofp" if is_signed else "uitofp"
            case FloatType(), IntType(_, is_signed):
                opcode = "fptosi" if is_signed else "fptoui"
            case FloatType(bits), FloatType(to_bits):
                opcode = "fptrunc" if to_bits < bits else "fpext"
            case PointerType(), IntType():
                opcode = "ptrtoint"
            case IntType() | PointerType(), PointerType():
                opcode = "inttoptr"
            case _:
                raise TypeError(f"cannot convert {describe(value.type)} to {describe(type)}")
        return Operand(type, self.f.cast(opcode, value.ir, ir_type(type)))

    def common_type(self, left: object, right: object) -> Type:
        """A Python number adopts the type of the other side, unless that is `bool`."""
        a, b = self.type_of(left), self.type_of(right)
        for number, other, type in (left, right, b), (right, left, a):
            if isinstance(number, int | float) and isinstance(other, Operand) and type != BOOL:
                return type
        for source, to in ((a, b), (b, a))[:: -1 if b == VOID_POINTER else 1]:
            if _converts(source, to):
                return to
        raise TypeError(f"{describe(a)} and {describe(b)} have no common type; convert one")

    # Arithmetic

    def _opcode(self, operator: str, type: Type) -> str:
        lane = lane_of(type)
        is_signed = isinstance(lane, IntType) and lane.is_signed
        if opcode := _OPCODES[operator][2 if isinstance(lane, FloatType) else 1 - is_signed]:
            return opcode
        raise TypeError(f"{describe(type)} has no operator {operator}")

    def binary(self, left: object, operator: str, right: object) -> Operand:
        if isinstance(self.type_of(left), PointerType) and operator in ("+", "-"):
            return self.element(left, right if operator == "+" else self.binary(0, "-", right))
        type = self.common_type(left, right)
        if isinstance(type, PointerType):
            raise TypeError(f"{describe(type)} has no operator {operator}")
        if type == BOOL and operator not in ("&", "|", "^", "min", "max"):
            type = INT
        a, b = self.coerce(left, type).ir, self.coerce(right, type).ir
        emit = self.f.intrinsic if operator in ("min", "max") else self.f.binary
        return Operand(type, emit(self._opcode(operator, type), a, b))

    def compare(self, left: object, operator: str, right: object) -> Operand:
        type = self.common_type(left, right)
        a, b = self.coerce(left, type).ir, self.coerce(right, type).ir
        result = VectorType(BOOL, type.lanes) if isinstance(type, VectorType) else BOOL
        return Operand(result, self.f.compare(a, self._opcode(operator, type), b))

    # Memory

    def pointee(self, pointer: object) -> Type:
        type = self.type_of(pointer)
        if not isinstance(type, PointerType) or isinstance(type.to, FunctionType | None):
            raise TypeError(f"expected a pointer to data of a known type, got {describe(type)}")
        return type.to

    def element(self, pointer: object, position: object) -> Operand:
        type, start = self.pointee(pointer), self.operand(pointer)
        if position == 0:
            return start
        is_unsigned = self.type_of(position) == IntType(64, False)
        step = self.operand(position) if is_unsigned else self.coerce(position, INT)
        unit = f"[{self.size_of(type)} x i8]"
        address = self.f.value("ptr", f"getelementptr {unit}, {start.ir}, {step.ir}")
        return Operand(start.type, address)

    def field(self, record: Operand, name: str) -> Operand:
        """The address of a field."""
        match record.type:
            case PointerType(StructType(declared)) if name in fields_of(declared, self.target):
                offset = struct_storage(declared, self.target).offsets_bytes[name]
                type = fields_of(declared, self.target)[name]
                return Operand(PointerType(type), self.f.offset(record.ir, offset))
        raise TypeError(f"{describe(record.type)} has no field '{name}'")

    def variable(self, group: type[Globals], name: str) -> Operand:
        """The address of a global."""
        type = self.resolve(inspect.get_annotations(group, eval_str=True)[name])
        name = group.prefix + name
        held = storage_of(type, self.target)
        content = f"[{held.size_bytes} x i8]"
        if group.is_external:
            self.f.module.declarations[name] = f"{symbol(name)} = external global {content}"
        else:
            declared = type.declaration if isinstance(type, StructType) else None
            start = getattr(declared, "initial_bytes", lambda _: b"")(self.target)
            data = byte_array(start.ljust(held.size_bytes, b"\0")) if start else "zeroinitializer"
            content += f" {data}, align {max(held.align_bytes, 8)}"  # Atomics need their size.
            self.f.module.definitions[name] = f"{symbol(name)} = linkonce_odr global {content}"
        return Operand(PointerType(type), Value("ptr", symbol(name)))

    def stack(self, type: Type, count: int = 1) -> Operand:
        held = storage_of(type, self.target)
        return Operand(PointerType(type), self.f.stack(count * held.size_bytes, held.align_bytes))

    def load(self, address: Operand) -> Operand:
        """A struct or an array stands for its address."""
        type = self.pointee(address)
        if isinstance(type, StructType | ArrayType):
            to = type.element if isinstance(type, ArrayType) else type
            return Operand(PointerType(to), address.ir)
        if type == BOOL:
            return Operand(BOOL, self.f.cast("trunc", self.f.load("i8", address.ir), "i1"))
        return Operand(type, self.f.load(ir_type(type), address.ir))

    def store(self, value: object, address: Operand) -> None:
        """To store a struct copies it."""
        type = self.pointee(address)
        if isinstance(type, StructType):
            self.move_bytes(address, self.coerce(value, address.type), self.size_of(type))
        else:
            stored = self.coerce(value, type)
            self.f.store(self.convert(stored, _BYTE if type == BOOL else type).ir, address.ir)

    def move_bytes(self, to: object, source: object, count: object) -> None:
        pointers = (self.coerce(pointer, VOID_POINTER).ir for pointer in (to, source))
        size, is_volatile = self.coerce(count, INT).ir, Value("i1", "false")
        self.f.call("void", "llvm.memmove.p0.p0.i64", *pointers, size, is_volatile)

    # Calls

    def call(self, callee: object, arguments: Sequence[object]) -> Operand | None:
        pointer = self.operand(callee)
        signature = pointer.type.to if isinstance(pointer.type, PointerType) else None
        if not isinstance(signature, FunctionType):
            raise TypeError(f"cannot call {describe(pointer.type)}")
        parameters, result, is_variadic = signature
        extra = arguments[len(parameters) :]
        if len(arguments) < len(parameters) or (extra and not is_variadic):
            raise TypeError(f"expected {len(parameters)} arguments, got {len(arguments)}")
        operands = [*map(self.coerce, arguments, parameters), *map(self._promoted, extra)]
        passed = listed(
            f"{a.ir.type} {extension(a.type, self.target)}{a.ir.text}" for a in operands
        )
        stated = f" ({listed([*map(ir_type, parameters), '...'])})" * is_variadic
        instruction = f"call {ir_type(result)}{stated} {pointer.ir.text}({passed})"
        if result is not None:
            return Operand(result, self.f.value(ir_type(result), instruction))
        self.f.do(instruction)
        if getattr(callee, "__annotations__", {}).get("return") is NoReturn:
            self.terminate("unreachable")
        return None

    def _promoted(self, value: object) -> Operand:
        """C's default promotions, for the variadic arguments."""
        match self.type_of(value):
            case IntType(bits) if bits < 32:
                return self.coerce(value, IntType(32, True))
            case FloatType():
                return self.coerce(value, FLOAT)
        return self.operand(value)

    def terminate(self, instruction: str) -> None:
        self.f.do(instruction)
        self.is_reachable = False

    def result(self, annotation: object, ir: Value) -> Any:
        """For an intrinsic: an operand, which mypy takes for the type that the intrinsic states."""
        return Operand(self.resolve(annotation), ir)
