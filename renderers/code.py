"""Python source as Rich text, in the same roles as values."""

from __future__ import annotations

import functools

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String
from rich.text import Text

from graphdbg.renderers.text import visible

_ROLES = (
    (Keyword.Constant, "number"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Function, "name"),
    (Name.Decorator, "name"),
    (Name.Class, "type"),
    (Name.Builtin, "type"),
    (Name.Exception, "type"),
    (String, "string"),
    (Number, "number"),
    (Comment, "muted"),
)


@functools.lru_cache(maxsize=64)
def code_lines(source: str) -> tuple[Text, ...]:
    text = Text(no_wrap=True, end="")
    for token, piece in PythonLexer(stripnl=False).get_tokens(visible(source, multiline=True)):
        text.append(piece, next((role for kind, role in _ROLES if token in kind), None))
    return tuple(text.split("\n"))
