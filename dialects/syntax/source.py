"""From what the user gives, text, a file or a module, to a verified module of our own."""

from xdsl.dialects.builtin import ModuleOp

from rt_types.dialects.common.places import place
from rt_types.dialects.common.reading import FUNCTIONS
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.func import argument_names
from rt_types.dialects.registry import new_context, new_context_with_plugins, plugins
from rt_types.dialects.syntax.nesting import MAX_REGION_NESTING, room_to_nest
from rt_types.dialects.syntax.parser import ModuleParser
from rt_types.dialects.syntax.resources import adopt_blobs
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import ParseError
from rt_types.types.printer import mlir_text
from rt_types.types.validity import nested_validity_error


def read_module(source: Source, keeps_unknown: bool = False) -> ModuleOp:
    """A verified module that the caller may change. A `ModuleOp` is copied.

    With `keeps_unknown`, it may have types of any dialect, for conversions to replace.
    """
    with room_to_nest():
        if isinstance(source, ModuleOp):
            _check_built(source)
            module = source.clone()
            adopt_blobs(module)
        else:
            parser = ModuleParser(new_context(), read_text(source))
            parser.keeps_unknown = keeps_unknown
            module = parser.read()
        verify(module)
    return module


def read_for_passes(text: Text, keeps_unknown: bool = False) -> ModuleOp:
    """As `read_module`, with the dialects of plug-ins. A `transform` script that xDSL knows is
    ops, which its passes can run."""
    if not text.is_bytecode:  # What is kept as text must keep its digits.
        text = Text(text.with_digits(), text.name)

    def read(skips_scripts: bool) -> ModuleOp:
        parser = ModuleParser(new_context_with_plugins(), text)
        parser.keeps_unknown, parser.skips_scripts = keeps_unknown, skips_scripts
        parser.plugins = plugins().all_dialects
        with room_to_nest():
            verify(module := parser.read())
        return module

    try:
        return read(skips_scripts=False)
    except ParseError:
        return read(skips_scripts=True)


def origins_of(module: ModuleOp) -> list[object]:
    """The source locations and argument names of a module, which its text omits."""
    with room_to_nest():
        return [(place(op), op.name in FUNCTIONS and argument_names(op)) for op in module.walk()]


def _check_built(module: ModuleOp) -> None:
    """Apply the parser's limits and type rules to a module that was built in Python."""
    stack = [(op, 1) for op in module.ops]
    while stack:
        op, depth = stack.pop()
        if depth > MAX_REGION_NESTING:
            raise ParseError(f"{place(op)}: regions nest at most {MAX_REGION_NESTING} deep")
        blocks = [block for region in op.regions for block in region.blocks]
        stack += [(inner, depth + 1) for block in blocks for inner in block.ops]
        for type in (*op.result_types, *(type for block in blocks for type in block.arg_types)):
            if reason := nested_validity_error(type):
                raise ParseError(
                    f"{place(op)}: '{op.name}': malformed type {mlir_text(type)}: {reason}"
                )
