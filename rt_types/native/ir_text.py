"""Writing LLVM IR as text. llvmlite's own builder lacks `bfloat`, and is several times slower."""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_ESCAPES = [chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in range(256)]
STAYS_ROLLED = '!{!"llvm.loop.unroll.runtime.disable"}'
MACHINE_ATTRIBUTES, TUNING_ATTRIBUTES = "#0", "#1"
"""Every function has these attribute groups. Each is empty unless the module's text defines it."""
_LOOP_NUMBER = 10**9
_LOOP = f"!{_LOOP_NUMBER}"
_PLAIN_SYMBOL = re.compile(r'@"([\w.]+)"')


def escaped(data: bytes) -> str:
    return "".join([_ESCAPES[byte] for byte in data])


def byte_array(data: bytes) -> str:
    """A constant of at least one byte. Escaping them all is far quicker than choosing."""
    return 'c"\\' + data.hex("\\") + '"'


def symbol(name: str) -> str:
    """A global's name. Whatever it holds, it stays one name, and a different one from any other."""
    data = name.replace("\\", "\\\\").replace("\0", "\\0").encode(errors="backslashreplace")
    return f'@"{escaped(data)}"'


def c_text(text: str) -> bytes:
    """Any text as the bytes of a C string, less the NUL that ends it."""
    return text.replace("\0", "\\00").encode(errors="backslashreplace")


def double(number: float) -> str:
    return f"0x{struct.pack('>d', number).hex().upper()}"


class Value(NamedTuple):
    """An operand. It prints with its type, as most places in the IR want it."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def lanes(self) -> int | None:
        """The length of a vector."""
        return int(self.type[1:].split()[0]) if self.type.startswith("<") else None

    @property
    def lane_type(self) -> str:
        return self.type[:-1].split()[2] if self.lanes else self.type

    def type_with(self, lane_type: str) -> str:
        return f"<{self.lanes} x {lane_type}>" if self.lanes else lane_type

    def filled(self, lane: object) -> Value:
        """The constant of this type that has `lane` everywhere."""
        return Value(self.type, f"splat ({self.lane_type} {lane})" if self.lanes else str(lane))


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def keeping(names: Sequence[str]) -> str:
    """What keeps these globals from LLVM's passes and from the linker, though nothing names them."""
    pointers = f"[{len(names)} x ptr] [{listed(f'ptr {symbol(name)}' for name in names)}]"
    return f'@llvm.used = appending global {pointers}, section "llvm.metadata"'


def has_fma(architecture: str, features: Collection[str]) -> bool:
    """Whether the CPU has a fused multiply-add for f32 and f64."""
    return architecture in ("aarch64", "riscv64") or "fma" in features


class ModuleText:
    def __init__(self, architecture: str = "", features: Collection[str] = ()) -> None:
        """`features` are the CPU's. Without an architecture, the code suits any."""
        self.architecture = architecture
        self.features = features
        self.definitions: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self.references: dict[str, str] = {}
        """For each global whose address matters, what lets another LLVM module use this one's."""
        self.node_numbers = iter(range(_LOOP_NUMBER))

    def declare(self, name: str, returns: str, parameters: Iterable[str]) -> None:
        self.declarations.setdefault(
            name, f"declare {returns} {symbol(name)}({listed(parameters)})"
        )

    def include(self, other: ModuleText) -> None:
        self.definitions |= other.definitions
        self.declarations |= other.declarations

    @contextmanager
    def function(
        self,
        name: str,
        returns: str,
        parameters: Sequence[str],
        linkage: str = "internal",
        traits: str = "",
        promises: Sequence[str] = (),
    ) -> Iterator[FunctionText]:
        """Define a function, whose body is written inside the `with`. `promises` go with the
        parameters, in order."""
        body = FunctionText(self, parameters)
        yield body
        pairs = zip(body.parameters, promises or [""] * len(parameters), strict=True)
        stated = (f"{type} {promise}{text}" for (type, text), promise in pairs)
        head = f"define {linkage} {returns} {symbol(name)}({listed(stated)})"
        lines = [
            f"{head} nounwind {traits} {MACHINE_ATTRIBUTES} {TUNING_ATTRIBUTES} {{",
            *body.lines,
            "}",
            *body.metadata,
        ]
        self.definitions[name] = "\n".join(lines)

    def put_in_comdat(self, name: str, key: str) -> None:
        """Let the linker keep one of all the definitions with this key, if `name` is defined here."""
        if name in self.definitions:
            comdat = f"${symbol(key)[1:]}"
            head, brace, body = self.definitions[name].partition(" {\n")
            marked = f"{head}{'' if brace else ','} comdat({comdat}){brace}{body}"
            self.definitions[name] = f"{comdat} = comdat any\n{marked}"

    def names_in(self, name: str) -> list[str]:
        """The symbols that a definition names. Those that a module defines are all plain words."""
        return _PLAIN_SYMBOL.findall(self.definitions[name])

    def __str__(self) -> str:
        needed = (text for name, text in self.declarations.items() if name not in self.definitions)
        return "\n".join([*needed, *self.definitions.values(), ""])


class FunctionText:
    def __init__(self, module: ModuleText, parameter_types: Sequence[str]) -> None:
        self.module = module
        self.parameters = [Value(type, f"%p{i}") for i, type in enumerate(parameter_types)]
        self.lines = ["entry:"]
        self.metadata: list[str] = []
        self.block = "entry"
        self._numbers = itertools.count()

    def name(self, hint: str = "v") -> str:
        return f"{hint}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def value(self, type: str, instruction: str) -> Value:
        result = Value(type, f"%{self.name()}")
        self.do(f"{result.text} = {instruction}")
        return result

    def start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def binary(self, opcode: str, left: Value, right: Value | int) -> Value:
        other = left.filled(right) if isinstance(right, int) else right
        return self.value(left.type, f"{opcode} {left}, {other.text}")

    def compare(self, left: Value, predicate: str, right: Value | int) -> Value:
        other = left.filled(right) if isinstance(right, int) else right
        opcode = "icmp" if left.lane_type[0] in "ip" else "fcmp"
        return self.value(left.type_with("i1"), f"{opcode} {predicate} {left}, {other.text}")

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return self.value(then.type, f"select {condition}, {then}, {otherwise}")

    def shuffle(self, first: Value, second: Value, lanes: Iterable[int]) -> Value:
        """A negative lane is poison."""
        mask = [f"i32 {lane if lane >= 0 else 'poison'}" for lane in lanes]
        return self.value(
            f"<{len(mask)} x {first.lane_type}>",
            f"shufflevector {first}, {second}, <{len(mask)} x i32> <{listed(mask)}>",
        )

    def cast(self, opcode: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.value(type, f"{opcode} {value} to {type}")

    def call(
        self, returns: str, name: str, *arguments: Value, flags: str = "", traits: str = ""
    ) -> Value:
        """Call a function, which is declared if the module does not define it."""
        self.module.declare(name, returns, (argument.type for argument in arguments))
        return self.call_pointer(returns, symbol(name), *arguments, flags=flags, traits=traits)

    def call_pointer(
        self, returns: str, callee: str, *arguments: Value, flags: str = "", traits: str = ""
    ) -> Value:
        instruction = f"call {flags} {returns} {callee}({listed(arguments)}) {traits}".rstrip()
        if returns != "void":
            return self.value(returns, instruction)
        self.do(instruction)
        return Value("void", "")

    def intrinsic(self, name: str, *arguments: Value, flags: str = "") -> Value:
        """Call an LLVM intrinsic that is overloaded on, and returns, its first argument's type."""
        first = arguments[0]
        return self.call(first.type, f"llvm.{name}.{mangled(first)}", *arguments, flags=flags)

    def offset(self, pointer: Value, bytes: Value | int) -> Value:
        step = Value("i64", str(bytes)) if isinstance(bytes, int) else bytes
        return self.value("ptr", f"getelementptr i8, {pointer}, {step}") if bytes else pointer

    def load(self, type: str, pointer: Value, offset_bytes: int = 0) -> Value:
        return self.value(type, f"load {type}, {self.offset(pointer, offset_bytes)}")

    def store(self, value: Value, pointer: Value, offset_bytes: int = 0) -> None:
        self.do(f"store {value}, {self.offset(pointer, offset_bytes)}")

    def stack(self, size_bytes: int, align_bytes: int = 8) -> Value:
        """Memory in the frame, which is set aside on entry wherever this is called."""
        memory = Value("ptr", f"%{self.name()}")
        # A line of its own would move those that are kept for phis.
        self.lines[0] += f"\n  {memory.text} = alloca [{size_bytes} x i8], align {align_bytes}"
        return memory

    def require(self, condition: Value, otherwise: str) -> None:
        """Go on if `condition` holds, and else to the block `otherwise`."""
        following = self.name("then")
        self.do(f"br {condition}, label %{following}, label %{otherwise}")
        self.start(following)

    def close_loop(self) -> None:
        """Mark the last branch as the way back to the head of a loop.

        LLVM still vectorises and interleaves it, and unrolls it if its count is known. To unroll
        the scalar loops that remain would take half of the time of a small kernel's compilation.
        """
        self.module.declarations[_LOOP] = f"{_LOOP} = distinct !{{{_LOOP}, {STAYS_ROLLED}}}"
        self.lines[-1] += f", !llvm.loop {_LOOP}"

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """What is written inside runs only if `condition` holds."""
        after = self.name("after")
        self.require(condition, after)
        yield
        if not self.lines[-1].startswith(("  ret ", "  br ", "  unreachable")):
            self.do(f"br label %{after}")
        self.start(after)


_MANGLED = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64", "ptr": "p0"}


def mangled(value: Value) -> str:
    """How the name of an intrinsic spells the type of `value`."""
    lane = _MANGLED.get(value.lane_type, value.lane_type)
    return f"v{value.lanes}{lane}" if value.lanes else lane
