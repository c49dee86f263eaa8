"""Extends xDSL's `dlti`: entries spelt `#dlti.dl_entry<key, value>`, as cgeist prints them."""

from xdsl.dialects import dlti
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntAttr
from xdsl.ir import ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rt_types.dialects.common.definitions import extended


class _Entries(dlti.DLTIEntryMap):
    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> tuple[ArrayAttr[dlti.DataLayoutEntryAttr]]:
        def entry() -> dlti.DataLayoutEntryAttr:
            if isinstance(key := parser.parse_attribute(), dlti.DataLayoutEntryAttr):
                return key
            parser.parse_punctuation("=")
            return dlti.DataLayoutEntryAttr.new((key, parser.parse_attribute()))

        return (ArrayAttr(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, entry)),)


@irdl_attr_definition
class FunctionPointerAlignmentAttr(ParametrizedAttribute):
    """Upstream prints one in the data layout of each Arm target."""

    name = "dlti.function_pointer_alignment"

    alignment: IntAttr
    function_dependent: BoolAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> tuple[IntAttr, BoolAttr]:
        with parser.in_angle_brackets():
            alignment = parser.parse_integer()
            for word in ",", "function_dependent", "=":
                parser.parse_characters(word)
            return IntAttr(alignment), BoolAttr.from_bool(parser.parse_boolean())

    def print_parameters(self, printer: Printer) -> None:
        flag = "true" if self.function_dependent.value.data else "false"
        printer.print_string(f"<{self.alignment.data}, function_dependent = {flag}>")


# xDSL's attributes that hold entries, each with our parser.
_MAPS = [
    irdl_attr_definition(init=False)(type(original.__name__, (_Entries,), {"name": original.name}))
    for original in dlti.DLTI.attributes
    if issubclass(original, dlti.DLTIEntryMap)
]

DIALECT = extended(dlti.DLTI, [], [*_MAPS, FunctionPointerAlignmentAttr])
