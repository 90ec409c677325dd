"""Splits a C++ cell into its top-level declarations and statements.

Cling takes either kind, but not a function's definition after a statement.
"""

import re
from collections.abc import Iterator

TOKEN = re.compile(
    r"""
      (?P<directive> ^[ \t]*\#(?:\\\r?\n|[^\n])* )
    | (?P<blank> //[^\n]* | /\*.*?\*/ | \s )
    | (?:u8|[uUL])?R"(?P<delimiter>[^\s(]*)\(.*?\)(?P=delimiter)"
    | "(?:\\.|[^"\\\n])*"
    | (?P<number> \d[\w.']* )
    | '(?:\\.|[^'\\\n])*'
    | \w+
    | .
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
CONDITIONALS = {"if": 1, "ifdef": 1, "ifndef": 1, "endif": -1}
TYPE_KEYWORDS = {"class", "enum", "struct", "typedef", "union"}


class UnbalancedError(Exception):
    """Cling would wait for the rest of such a cell, and take the next cell for it."""


def nesting(token: str) -> int:
    directive = re.match(r"\s*#\s*(\w+)", token)
    return CONDITIONALS.get(directive[1], 0) if directive else BRACKETS.get(token, 0)


def is_complete(piece: list[str], following: str) -> bool:
    """Whether a piece, given by its tokens outside any bracket, ends before the next token."""
    if piece[-1].lstrip().startswith("#"):
        return piece[0].lstrip().startswith("#")
    if following in ("else", "catch") or (piece[0] == "do" and "while" not in piece):
        return False
    if piece[-1] != "}":
        return piece[-1] == ";"
    # After the braces of a type or a value, the statement goes on.
    is_type = piece[0] in TYPE_KEYWORDS and "(" not in piece
    return not is_type and (following[0].isalnum() or following.lstrip()[0] in "_#\"'")


def split(code: str) -> Iterator[str]:
    """Yields the pieces, without the comments between them."""
    # Cling takes the mark in 1'000 for the start of a character.
    code = TOKEN.sub(lambda token: token[0].replace("'", "") if token["number"] else token[0], code)
    tokens = [token for token in TOKEN.finditer(code) if not token["blank"]]
    if sum(nesting(token[0]) for token in tokens) != 0:
        raise UnbalancedError
    depth = start = 0
    outer: list[str] = []
    for index, token in enumerate(tokens):
        if not outer:
            start = token.start()
        was_outside = depth == 0
        depth += nesting(token[0])
        if was_outside or depth == 0:
            outer.append(token[0])
        is_last = index + 1 == len(tokens)
        if is_last or (depth == 0 and is_complete(outer, tokens[index + 1][0])):
            yield code[start : token.end()]
            outer = []
