"""From what the user gives, text, a file or a module, to a verified module of our own."""

from xdsl.dialects.builtin import FunctionType, ModuleOp

from rt_types.dialects.common.places import place
from rt_types.dialects.common.reading import FUNCTIONS
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.func import argument_names
from rt_types.dialects.registry import new_context
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.parser import MAX_REGION_NESTING, ModuleParser
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.resources import adopt_blobs
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import ParseError
from rt_types.types.validity import nested_validity_error


def read_module(source: Source) -> ModuleOp:
    """A verified module that the caller may change. A `ModuleOp` is copied."""
    with room_to_nest():
        if isinstance(source, ModuleOp):
            _check_built(source)
            module = source.clone()
            adopt_blobs(module)
        else:
            text = read_text(source)
            module = ModuleParser(new_context(), text.content, text.name).read()
        verify(module)
    return module


def read_with_scripts(text: Text) -> ModuleOp:
    """As `read_module`, but a `transform` script that xDSL knows is ops, which its passes can run."""
    parser = ModuleParser(new_context(), text.content, text.name)
    parser.skips_scripts = False
    try:
        with room_to_nest():
            module = parser.read()
            verify(module)
    except ParseError:
        return read_module(text)
    return module


def text_of(module: ModuleOp) -> Text:
    return Text(print_module(module, generic=True), "<module>")


def origins_of(module: ModuleOp) -> list[object]:
    """The source locations and argument names of a module, which its text omits."""
    with room_to_nest():
        return [(place(op), op.name in FUNCTIONS and argument_names(op)) for op in module.walk()]


def parse_signature(text: str) -> FunctionType:
    """A function type that we printed, whatever dialects its types are of."""
    context = new_context()
    context.allow_unregistered = True
    parser = ModuleParser(context, text, "<type>")
    with parser.reading():
        return parser.parse_function_type()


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
                raise ParseError(f"{place(op)}: '{op.name}': malformed type {type}: {reason}")
