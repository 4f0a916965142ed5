"""Find the code behind a callable, without calling it."""

import functools
import inspect
import linecache
import os
from contextvars import ContextVar
from types import CodeType
from typing import Any

from graphdbg.core.attributes import is_a
from graphdbg.core.topology import Code

_CORE = os.path.dirname(__file__)
_SAMPLES = os.path.join(os.path.dirname(_CORE), "sample_graphs", "")
_LIBRARIES = "<frozen", os.path.join(os.path.dirname(os.__file__), ""), os.path.join(_CORE, "")

READS_LATER = ContextVar("graphdbg_reads_later", default=False)
"""Set on a thread of a program that is only recorded, which must not wait for a disk."""


def is_library(file: str) -> bool:
    """Whether a file is Python's, an installed package's or graphdbg's, and so not the user's."""
    is_installed = "site-packages" in file or "dist-packages" in file or file.startswith(_LIBRARIES)
    return is_installed and not file.startswith(_SAMPLES)


class UnreadText(str):
    """Says where some lines of source are, for another thread to read them."""

    def read(self) -> str:
        first, last, file = self.split(" ", 2)
        return read_lines(file, int(first), int(last))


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
    text = read_lines(code.co_filename, code.co_firstlineno, _last_line(code))
    return Code(name, code.co_filename, code.co_firstlineno, text, _column(code))


def read_lines(file: str, first: int, last: int) -> str:
    """Lines of a source file, or an `UnreadText` where no file may be read."""
    if READS_LATER.get():
        return UnreadText(f"{first} {last} {file}")
    return "".join(linecache.getlines(file)[first - 1 : last])


def tools_of(action: Any) -> tuple[Code, ...]:
    """The tools of a `ToolNode` of either engine. Any other node has none."""
    tools = action.tools_by_name if is_a(action, "ToolNode") else {}
    return tuple(locate(_tool_function(tool))._replace(name=name) for name, tool in tools.items())


def _tool_function(tool: Any) -> object:
    for name in "func", "coroutine", "_run":
        if function := getattr(tool, name, None):
            return function
    return tool


def _column(code: CodeType) -> int:
    spans = code.co_positions() if code.co_name == "<lambda>" else ()
    return min(((line, start) for line, _, start, _ in spans if line and start), default=(0, 0))[1]


def _last_line(code: CodeType) -> int:
    return max((end for _, end, _, _ in code.co_positions() if end), default=code.co_firstlineno)
