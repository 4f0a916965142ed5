"""Find the code behind a callable, without calling it."""

import functools
import inspect
import linecache
from types import CodeType

from graphdbg.core.topology import Code


def locate(action: object) -> Code:
    """Look through decorators, partials, methods and `__call__` to the function as written."""
    name = getattr(action, "__name__", None)
    while True:
        if isinstance(action, functools.partial):
            action = action.func
        elif inspect.ismethod(action):
            action = action.__func__
        elif callable(action) and (inner := inspect.unwrap(action)) is not action:
            action = inner
        elif callable(action) and inspect.isfunction(type(action).__call__):
            name = name or type(action).__name__
            action = type(action).__call__
        else:
            break
    name = str(name or getattr(action, "__name__", type(action).__name__))
    if not inspect.isfunction(action):
        return Code(name, "", 0, "")
    code = action.__code__
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : _last_line(code)]
    return Code(name, code.co_filename, code.co_firstlineno, "".join(lines), _column(code))


def _column(code: CodeType) -> int:
    spans = code.co_positions() if code.co_name == "<lambda>" else ()
    return min(((line, start) for line, _, start, _ in spans if line and start), default=(0, 0))[1]


def _last_line(code: CodeType) -> int:
    return max((end for _, end, _, _ in code.co_positions() if end), default=code.co_firstlineno)
