"""Scripts of the `transform` dialect, which are not part of the program and so are kept as text.

The dialect has hundreds of ops, and any project may add more, so none of them is parsed.
"""

import re
from collections.abc import Mapping

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, prop_def

from rt_types.dialects.common.definitions import define_op
from rt_types.types.lexer import STRING

_GAP = r"(?:\s|//[^\n]*+)*+"
_RESULT = rf"%[\w$.-]++(?::[0-9]++)?{_GAP}"
_RESULTS = rf"(?:{_RESULT}(?:,{_GAP}{_RESULT}){{0,255}}+={_GAP})?"
_ALIAS = r"[#!][\w$.-]++"

OP_NAME = re.compile(rf'{_RESULTS}"?(?P<name>\w++\.[\w$.]++)')
SCRIPT_START = re.compile(rf'{_RESULTS}"?(?:transform\.|pdl\.pattern\b)')

NEXT_STATEMENT = re.compile(
    rf"""{_RESULTS}(?:[a-zA-Z_]\w*+\.\w | "\w++\.[\w$.]++"{_GAP}\( | (?:module|call|return)\b)
    | {_ALIAS}{_GAP}= | \{{-\# | [}}^] | \Z""",
    re.VERBOSE,
)
"""Outside all brackets, this ends an op whose syntax is unknown."""

_REFERENCE = re.compile(
    rf"{STRING}|//[^\n]*+|(?P<location>\s?\bloc\({_ALIAS}\))|(?P<alias>[#!%][\w$.-]++)"
)


@define_op("transform.script")
class ScriptOp(IRDLOperation):
    """One op of a script, with all that it holds."""

    text = prop_def(StringAttr)


def is_script(op: Operation) -> bool:
    return op.dialect_name() == "transform" or op.name == "pdl.pattern"


def without_aliases(text: str, aliases: Mapping[str, str], limit: int) -> str:
    """`text` as it can be printed, since the printer defines no alias.

    Raises `ValueError` if the aliases expand to more than `limit` characters.
    """

    def expand(match: re.Match[str]) -> str:
        nonlocal limit
        if match["alias"] not in aliases:
            return "" if match["location"] else match[0]
        limit -= len(aliases[match["alias"]])
        if limit < 0:
            raise ValueError("written out, these aliases are far longer than the file")
        return aliases[match["alias"]]

    return _REFERENCE.sub(expand, text)
