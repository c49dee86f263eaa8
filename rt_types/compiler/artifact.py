"""What the driver makes of a source. It is plain data, with no address, handler or xDSL object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from rt_types.abi.packing.specs import MemRefSpec, Spec
from rt_types.abi.storage import Scalar
from rt_types.abi.targets import Target
from rt_types.compiler.plan import CallPlan, Uncallable, Written
from rt_types.elements import Element
from rt_types.errors import CompileError, cannot_compile

if TYPE_CHECKING:
    from rt_types.abi.ffi import Handler
    from rt_types.abi.packing.stored import NDArray
    from rt_types.abi.summaries import Global, Summary
    from rt_types.dialects.syntax.text import Text
    from rt_types.native.ir_text import ModuleText

IS_VARIABLE = "py.is_variable"
"""The function that tells whether an address is in a mutable global."""
BUILT_IN = "built-in"
"""A linker's answer for a custom call that has no handler, and that the compiler can serve."""


class Options(NamedTuple):
    """Those that shape the code."""

    cpu: str
    checked: bool = False
    convention: str | None = None
    results_to_outs: bool = False
    fastmath: bool = False
    threads: int | None = None
    """The most that a loop or a copy uses, or 0 for no limit. With None only copies use any."""
    map: tuple[str, ...] = ()
    """The type conversions, as rules such as `!db.cursor=!llvm.ptr`."""
    prefix: str = ""
    """That of every symbol that a library defines."""
    resources: tuple[str, ...] = ()
    """The names that are bound to arrays."""
    handler: Handler | None = None
    """If it is given, the code is only this handler for XLA."""


class Export(NamedTuple):
    """A public function."""

    plan: CallPlan | Uncallable
    signature: str
    """With memrefs in place of its tensors."""
    convention: str
    has_handles: bool = False
    """Whether an async token or value is among its arguments or results."""
    written: Written | None = None
    """None unless a conversion or a tuple has changed its signature."""


class Place(NamedTuple):
    """An op in the user's text, which a failure to link can blame."""

    location: str
    op_name: str

    def refuse(self, reason: str, remedy: str) -> CompileError:
        return cannot_compile(self.location, self.op_name, reason, remedy)


class Declaration(NamedTuple):
    """A function or a global that the module declares, and does not define."""

    name: str
    place: Place
    conventions: tuple[str, ...]
    """Those that it allows, the best first. There are none if nothing uses it."""
    may_be_libc: bool
    """A function on memrefs that is named like one of libc's, such as `@select`, is not that."""


class CustomCall(NamedTuple):
    """An `rt.call`, which needs a handler."""

    name: str
    place: Place
    conventions: tuple[str, ...]
    """Those by which a native handler may be called, the best first."""
    prototype: tuple[tuple[Scalar, ...], tuple[Scalar, ...]] | str
    """The parameters and the results under the first convention, or why there are none."""
    symbol: str
    """The name under which a native handler is imported."""
    stub: str | None
    """If its handler is looked up at each call: a module whose function `f` makes this one call."""
    written: Written | None
    is_built_in: bool


class Linker(Protocol):
    """Knows the handlers and libraries of one compilation. Its answers shape the code."""

    def defined_globals(self, names: tuple[str, ...], target: Target) -> tuple[str, ...]:
        """Those that a library defines."""

    def handler_convention(self, call: CustomCall, target: Target) -> str | None:
        """None for a handler in Python, and `BUILT_IN` for none."""

    def conventions(self, declarations: Sequence[Declaration], target: Target) -> dict[str, str]:
        """That of the symbol which defines each declaration in use."""


@dataclass
class Imports:
    """What the driver asked of the linker, and the answers for which the code was made."""

    private_globals: tuple[str, ...] = ()
    defined_globals: tuple[str, ...] = ()
    custom_calls: list[tuple[CustomCall, str | None]] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)

    def agree_with(self, linker: Linker, target: Target) -> bool:
        """Whether `linker` gives the same answers. It is asked in the driver's order."""
        return (
            linker.defined_globals(self.private_globals, target) == self.defined_globals
            and all(linker.handler_convention(c, target) == was for c, was in self.custom_calls)
            and linker.conventions(self.declarations, target) == self.conventions
        )


class ArrayAttribute(NamedTuple):
    """A dense attribute. A splat has the bytes of one element."""

    data: bytes
    element: Element
    shape: tuple[int, ...]


class SiteArgument(NamedTuple):
    offset_bytes: int
    type: Spec
    is_read_only: bool


class SiteResult(NamedTuple):
    offset_bytes: int
    type: Spec
    is_exclusive: bool
    """Whether the kernel must be the only holder of its memory."""
    tensor: str | None
    """The type that the user wrote, if that is a tensor."""
    has_chosen_layout: bool
    """Whether the compiler chose its layout, which no handler can be asked to meet."""


class CallSite(NamedTuple):
    """A lowered call of a Python handler, whose values are passed in a record."""

    call: CustomCall
    is_reported: bool
    """Whether the kernel makes an error of a failure, which should then tell its cause."""
    keywords: Mapping[str, object]
    arguments: tuple[SiteArgument, ...]
    results: tuple[SiteResult, ...]


class Span(NamedTuple):
    """A range in one of the source's blobs."""

    blob: int
    start: int
    end: int


Data: TypeAlias = "Span | NDArray"
"""Where the source has the bytes, or else the bytes themselves."""


class Literal(NamedTuple):
    data: Data
    element: Element
    shape: tuple[int, ...]


class Folded(NamedTuple):
    """The result of the function `f` of a module."""

    text: Text
    inputs: tuple[Literal, ...]


class Bound(NamedTuple):
    """The array that the user gives for a resource. The code does not depend on its values."""

    name: str
    type: MemRefSpec
    is_constant: bool
    """Whether its global is declared so. Then it is not copied even if its address escapes."""


class Constant(NamedTuple):
    """A global that the code only declares, since its value is large or is not known yet."""

    symbol: str
    value: Data | Folded | Bound
    size_bytes: int
    align_bytes: int
    is_written: bool


class ObjectCode(NamedTuple):
    images: tuple[bytes, ...] = ()
    symbols: tuple[str, ...] = ()
    """Those that it defines for others."""
    entries: Mapping[str, str] = {}
    """The symbol of each function's entry point."""


@dataclass(frozen=True)
class Artifact:
    target: Target
    options: Options
    exports: Mapping[str, Export]
    imports: Imports
    call_sites: Sequence[CallSite]
    """By the numbers that the code gives them."""
    has_variables: bool
    support: frozenset[str]
    """The support functions that the code calls."""
    ir: ModuleText | None
    """None once all of it is in `object_code`."""
    units: Sequence[Sequence[str]]
    """The functions that are compiled together, at the first call of any."""
    dispatchers: frozenset[str]
    """The symbols of the functions that have nothing to optimise outside their closures."""
    object_code: ObjectCode = field(default_factory=ObjectCode)
    """What is loaded at once: the globals, and the functions too if they make one unit."""
    constants: Sequence[Constant] = ()
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    globals: Sequence[Global] = ()
    """These two are what a library tells its callers."""

    @property
    def plans(self) -> dict[str, CallPlan]:
        return {n: e.plan for n, e in self.exports.items() if isinstance(e.plan, CallPlan)}
