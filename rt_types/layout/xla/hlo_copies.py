"""Reads the instructions of an HLO dump that copy an array, or view it in another shape."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from rt_types.errors import ArgumentError
from rt_types.layout.algebra.bitcasts import reshape_is_bitcast, transpose_is_bitcast
from rt_types.layout.xla.log_text import (
    SHAPE,
    LineCounter,
    Origin,
    last_line,
    read_origin,
    read_shape,
    tokens,
)
from rt_types.layout.xla.shapes import Shape

_OPCODES = ("copy", "copy-start", "transpose", "reshape", "bitcast")
_AFTER_ASSIGNMENT = ("copy", "copy-start", "bitcast", "fusion")
"""The opcodes that a module has only once its layouts are assigned."""
_MAX_STEPS = 16
"""How far back through operands a source line is sought."""

_TOKENS = re.compile(
    r"""(?<![\w.%-])(?:
      (?P<quoted>label:\ |stack\ for\ )?(?P<root>ROOT\ )?%?(?P<name>[\w.-]++)\ =\ (?=\(|\w+\[)
    | HloModule\ (?P<module>[\w.-]+)(?P<scheduled>,\ is_scheduled=true)?
    | (?P<table>FileNames|FunctionNames)\b
    | (?P<id>\d{1,9})\ (?:"(?P<text>[^"\n]*+)"
        | \{file_name_id=(?P<file>\d+)\ function_name_id=\d+\ line=(?P<line>\d{1,9})
        | \{file_location_id=(?P<location>\d+))
    | (?P<open>\{)(?<=\ \{)\ *+(?=[\r\n\v]|"[,}\r\n])
    )""",
    re.VERBOSE | re.ASCII,
)
_OPCODE = re.compile(r" ([a-z][a-z-]*+)\(")
_SHAPE = re.compile(rf"\(*({SHAPE})")
_NOT_OPERANDS = re.compile(rf"\b{SHAPE}|\btoken\[\]|/\*index=\d+\*/")
_OPERANDS = re.compile(r"(?:[^()]|\([(), ]*\) )*+")
_NAME = re.compile(r"[\w.-]+")
_NUMBER = re.compile(r"\d{1,9}")
_SIGNATURE = re.compile(r"(?<![\w.-])([\w.-]++) \((?:[\w.-]+: |\) -> )")
_CALLEE = re.compile(r"\b(?:calls|body|condition|to_apply)=%?([\w.-]+)")
_PERMUTATION = re.compile(r"dimensions=\{([\d, ]{0,4096})\}")
_FRAME = re.compile(r"stack_frame_id=(\d+)")


class Copy(NamedTuple):
    """A shape is the dump's text. That of the source is None if the dump does not define it."""

    name: str
    opcode: str
    line: int
    module: str | None
    source: str | None
    result: str
    is_reordered: bool | None
    """Whether the source's bytes would not serve as the result. None if that cannot be told."""
    is_bitcast: bool
    fusion: str | None
    is_in_loop: bool
    origin: Origin
    origin_of: str | None
    """The operand or the caller whose origin is given, where the instruction has none."""


class Dump(NamedTuple):
    copies: list[Copy]
    unassigned_modules: list[str]
    """Those from before layout assignment, whose layouts are only placeholders."""


@dataclass
class _Instruction:
    name: str
    line: int
    computation: str
    is_root: bool
    shape: str
    opcode: str
    rest: str
    """From the operands on."""

    @cached_property
    def operands(self) -> list[str]:
        listed = _OPERANDS.match(_NOT_OPERANDS.sub("", self.rest))
        return _NAME.findall(listed[0]) if listed else []

    @cached_property
    def metadata(self) -> tuple[Origin, str | None]:
        frame = _FRAME.search(self.rest)
        return read_origin(self.rest), frame and frame[1]


@dataclass
class _Module:
    name: str | None = None
    is_scheduled: bool = False
    instructions: list[_Instruction] = field(default_factory=list)
    by_name: dict[tuple[str, str], _Instruction] = field(default_factory=dict)
    callers: dict[str, _Instruction] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    locations: dict[str, tuple[str, int]] = field(default_factory=dict)
    frames: dict[str, str] = field(default_factory=dict)

    def add(self, instruction: _Instruction) -> None:
        self.instructions.append(instruction)
        self.by_name[instruction.computation, instruction.name] = instruction
        if instruction.opcode in ("fusion", "while", "call", "async-start"):
            self.callers |= dict.fromkeys(_CALLEE.findall(instruction.rest), instruction)

    def operand(self, user: _Instruction, number: int = 0) -> _Instruction | None:
        names = user.operands[number : number + 1]
        return self.by_name.get((user.computation, names[0])) if names else None

    def enclosing(self, instruction: _Instruction) -> Iterator[_Instruction]:
        """The fusion, loop or call that runs it, and then what runs that."""
        for _ in range(_MAX_STEPS):
            if (caller := self.callers.get(instruction.computation)) is None:
                return
            yield (instruction := caller)

    def producers(self, instruction: _Instruction) -> Iterator[_Instruction]:
        """Its first operand, and that one's, through the parameters of a fusion."""
        for _ in range(_MAX_STEPS):
            caller = self.callers.get(instruction.computation)
            if instruction.opcode != "parameter":
                producer = self.operand(instruction)
            elif caller and caller.opcode == "fusion" and (n := _NUMBER.match(instruction.rest)):
                producer = self.operand(caller, int(n[0]))
            else:
                return
            if producer is None:
                return
            yield (instruction := producer)

    def origin(self, instruction: _Instruction) -> Origin:
        """Newer dumps name a stack frame, whose file and line are in the module's tables."""
        origin, frame = instruction.metadata
        if location := self.locations.get(self.frames.get(frame or "", "")):
            return Origin(origin.operator, self.files.get(location[0]), location[1])
        return origin


def find_copies(text: str) -> Dump:
    """The copies, transposes and bitcasts in `plain_text`, and the reshapes that move data."""
    dump = Dump([], [])
    for module in _modules(text):
        opcodes = {each.opcode for each in module.instructions}
        is_assigned = module.is_scheduled or not opcodes.isdisjoint(_AFTER_ASSIGNMENT)
        if module.name and opcodes and not is_assigned:
            dump.unassigned_modules.append(module.name)
        copies = (_copy(module, each) for each in module.instructions if each.opcode in _OPCODES)
        for copy in filter(None, copies):
            if copy.opcode != "reshape" or (is_assigned and copy.is_reordered and not copy.fusion):
                dump.copies.append(copy)
    return dump


def _modules(text: str) -> Iterator[_Module]:
    module, lines = _Module(), LineCounter(text)
    computation, table, start = "", None, 0
    for match, end in tokens(_TOKENS, text):
        if match["name"] and not match["quoted"]:  # A report only quotes its instructions.
            statement = text[match.end() : end].partition("\n")[0]
            if opcode := _OPCODE.search(statement):
                place = match["name"], lines.at(match.start()), computation, bool(match["root"])
                shape, rest = statement[: opcode.start()], statement[opcode.end() :]
                module.add(_Instruction(*place, shape, opcode[1], rest))
        elif match["open"]:
            computation = _computation_name(last_line(text[start : match.start()]))
        elif match["module"]:
            yield module
            module = _Module(match["module"], bool(match["scheduled"]))
        elif match["table"]:
            table = match["table"]
        elif match["text"] and table == "FileNames":
            module.files[match["id"]] = match["text"]
        elif match["file"]:
            module.locations[match["id"]] = match["file"], int(match["line"])
        elif match["location"]:
            module.frames[match["id"]] = match["location"]
        start = match.end()
    yield module


def _computation_name(header: str) -> str:
    signature = _SIGNATURE.search(header)
    return signature[1] if signature else header.rstrip().rpartition(" ")[2].lstrip('%"')


def _copy(module: _Module, instruction: _Instruction) -> Copy | None:
    """None for a copy of a tuple, which is only a table of pointers."""
    opcode, result = instruction.opcode, _SHAPE.match(instruction.shape)
    if not result or (instruction.shape.startswith("(") and opcode != "copy-start"):
        return None
    operand = module.operand(instruction)
    source = _SHAPE.match(instruction.rest) or (operand and _SHAPE.match(operand.shape))
    order = _PERMUTATION.search(instruction.rest) if opcode == "transpose" else None
    is_reordered: bool | None = False
    if opcode != "bitcast":
        is_reordered = _is_reordered(source[1], result[1], order and order[1]) if source else None
    callers = list(module.enclosing(instruction))
    fusion = callers[0].name if callers and callers[0].opcode == "fusion" else None
    # A copy writes a new buffer whatever its layout, unless it is only a step of a fusion.
    is_written = opcode.startswith("copy") and (instruction.is_root or not fusion)
    related = instruction, *module.producers(instruction), *callers
    known = [(each, module.origin(each)) for each in related]
    named, origin = max(known, key=lambda pair: (bool(pair[1].source_file), any(pair[1])))
    return Copy(
        name=instruction.name,
        opcode=opcode,
        line=instruction.line,
        module=module.name,
        source=source[1] if source else None,
        result=result[1],
        is_reordered=is_reordered,
        is_bitcast=is_reordered is False and not is_written,
        fusion=fusion,
        is_in_loop=any(caller.opcode == "while" for caller in callers),
        origin=origin,
        origin_of=None if named is instruction else named.name,
    )


@lru_cache(maxsize=4096)
def _is_reordered(source_text: str, result_text: str, permutation: str | None) -> bool | None:
    source, result = read_shape(source_text), read_shape(result_text)
    if source is None or result is None:
        return None
    source, result = _in_main_memory(source), _in_main_memory(result)
    try:
        if permutation is None:
            return source != result and not reshape_is_bitcast(source, result)
        return not transpose_is_bitcast(source, result, map(int, _NUMBER.findall(permutation)))
    except ArgumentError:  # A size is unbounded, or the elements have no offsets.
        return None


def _in_main_memory(shape: Shape) -> Shape:
    return Shape(shape.element_type, shape.dimensions, shape.layout.replace(memory_space=0))
