"""MLIR's tokens, in the form that xDSL's parser takes.

xDSL's own lexer needs exponential time to refuse an unclosed string, takes any Unicode letter or
digit, and reads escaped UTF-8 as bytes where upstream reads a string.
"""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

STRING = r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
_BARE = r"[a-zA-Z_][a-zA-Z0-9_$.]*+"
_SUFFIX = r"(?:[0-9]++|[a-zA-Z$._-][a-zA-Z0-9$._-]*+)"

# The groups are named for the kinds of token. The last one matches whatever the others do not.
_TOKEN = re.compile(
    rf"""(?:\s++|//[^\n]*+)*+(?:
      (?P<BARE_IDENT>{_BARE})
    | (?P<PERCENT_IDENT>%{_SUFFIX})
    | (?P<punctuation>->|\.\.\.|\{{-\#|\#-\}}|[-:,(){{}}\[\]<>=+/*?|])
    | (?P<FLOAT_LIT>[0-9]++\.[0-9]*+(?:[eE][+-]?[0-9]++)?)
    | (?P<INTEGER_LIT>0x[0-9a-fA-F]++|[0-9]++)
    | (?P<STRING_LIT>{STRING})
    | (?P<AT_IDENT>@(?:{_BARE}|{STRING}))
    | (?P<HASH_IDENT>\#{_SUFFIX})
    | (?P<EXCLAMATION_IDENT>!{_SUFFIX})
    | (?P<CARET_IDENT>\^{_SUFFIX})
    | (?P<EOF>\Z)
    | (?P<stray>.))""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        assert match is not None
        assert match.lastgroup is not None
        group = match.lastgroup
        start, self.pos = match.span(group)
        span = Span(start, self.pos, self.input)
        if group == "punctuation":
            return Token(KIND_BY_PUNCTUATION_SPELLING[match[group]], span)
        if group == "STRING_LIT":
            return _string_token(StringLiteral(start, self.pos, self.input))
        if group != "stray":
            return Token(MLIRTokenKind[group], span)
        if match[group] == '"':
            raise ParseError(span, "this string has a bad escape, or is not closed on its line")
        raise ParseError(span, f"unexpected character {match[group]!a}")


def _string_token(literal: StringLiteral) -> MLIRToken:
    try:
        literal.bytes_contents.decode()
    except UnicodeDecodeError:
        return Token(MLIRTokenKind.BYTES_LIT, literal)
    return Token(MLIRTokenKind.STRING_LIT, literal)
