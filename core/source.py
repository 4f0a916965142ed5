"""Find the code behind a callable, without calling it."""

import contextlib
import functools
import inspect
import linecache
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import islice
from types import CodeType, FunctionType, MethodType
from typing import Any

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.topology import Code

_CORE = os.path.dirname(__file__)
_SAMPLES = os.path.join(os.path.dirname(_CORE), "sample_graphs", "")
_LIBRARIES = "<frozen", os.path.join(os.path.dirname(os.__file__), ""), os.path.join(_CORE, "")
_PREBUILT = "langchain.", "langgraph."
_ROUTINES = FunctionType, MethodType, functools.partial
_MOST_FUNCTIONS, _LONGEST_PROMPT = 40, 50_000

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
    tools = action.tools_by_name if _is_a(action, "ToolNode") else {}
    return tuple(locate(_tool_function(tool))._replace(name=name) for name, tool in tools.items())


def prompt_of(action: Any) -> str:
    """The prompt that a node holds, then each that its code names, under a line `NAME =`."""
    named = (f"{name} =\n{text}" for name, text in _named_prompts(action).items())
    return "\n\n".join(filter(None, [_held_prompt(action), *named]))


def split_prompts(prompt: str) -> dict[str, str]:
    """The parts of what `prompt_of` gave, by name. The one that the node holds has none."""
    parts = ["", *re.split(r"(?:\A|\n\n)([\w.]+) =\n", prompt)]
    return {name: text for name, text in zip(parts[::2], parts[1::2], strict=True) if text}


def _held_prompt(value: Any) -> str:
    """That of a system message, a template, a chain or a prebuilt agent's model node."""
    # Other libraries have classes of these names, with other members.
    with contextlib.suppress(AttributeError, TypeError):
        parts: Iterable[Any] = ()
        if _is_a(value, "SystemMessage"):
            return value.content if isinstance(value.content, str) else str(value.text)
        if _is_a(value, "PromptTemplate"):
            return str(value.template)
        if _is_a(value, "ChatPromptTemplate"):
            return "\n".join(map(_message_template, value.messages))
        if _is_a(value, "ModelNode"):
            parts = [value.system_message]
        elif _is_a(value, "RunnableSequence"):
            parts = value.steps
        elif _is_a(value, "RunnableCallable") and value.func.__module__.startswith(_PREBUILT):
            parts = _closure(value.func).values()
        return next(filter(None, map(_held_prompt, parts)), "")
    return ""


def _message_template(message: Any) -> str:
    held, role = _members(message), type(message).__name__.partition("Message")[0].lower()
    if "variable_name" in held:
        return f"{{{held['variable_name']}}}"
    return f"{role}: {_held_prompt(held.get('prompt')) or held.get('content', '…')}"


def _named_prompts(action: Any) -> dict[str, str]:
    """In the user's functions that a node is or leads to, such as helpers and middleware."""
    if _is_a(action, "Runnable"):
        action = _members(action).get("func") or _members(action).get("afunc")
    found, functions = {}, [action]
    for function in islice(functions, _MOST_FUNCTIONS):
        for name, value in _variables(function).items():
            if type(value) in _ROUTINES:
                functions += [value] * (value not in functions)
            elif type(value) is not str or _reads_as_prompt(name, value):
                found[name] = value if type(value) is str else _held_prompt(value)
    return {name: text.strip()[:_LONGEST_PROMPT] for name, text in found.items() if name and text}


def _variables(function: Any) -> dict[str, Any]:
    """What a function names, and the members of those that it names too. None of them is run."""
    if type(function) is functools.partial:
        return {"": function.func, **function.keywords}
    owner = {}
    if type(function) is MethodType:
        owner, function = {"self": function.__self__}, function.__func__
    elif type(call := _members(type(function)).get("__call__")) is FunctionType:
        owner, function = {"self": function}, call
    if type(function) is not FunctionType:
        return {}
    found = _closure(function)
    if is_library(function.__code__.co_filename):
        return {name: each for name, each in found.items() if type(each) in _ROUTINES}
    names, space = dict.fromkeys(_words_in(function.__code__)), function.__globals__
    found |= owner | {name: space[name] for name in names if name in space}
    for outer, value in list(found.items()):
        for members in _members(type(value)), _members(value):
            found |= {f"{outer}.{name}": members[name] for name in names if name in members}
    return found


def _reads_as_prompt(name: str, text: str) -> bool:
    """Other text may be a setting or private data, which a recording does not keep."""
    has_words = " " in text or not text.isascii()
    return has_words and bool(
        re.search(r"(?i)prompt|instruction|system(_?message|_?msg)?$", name)
        or re.search(r"\bYour? |\s\{\w+\}", text[:_LONGEST_PROMPT])
    )


def _words_in(code: CodeType) -> Iterator[str]:
    """Names, and the strings that may be keys."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def _members(value: Any) -> Mapping[str, Any]:
    return value if type(value) is dict else stored_attributes(value)


def _closure(function: FunctionType) -> dict[str, Any]:
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            held[name] = cell.cell_contents
    return held


def _is_a(value: object, class_name: str) -> bool:
    """By name, since neither library may be imported here."""
    return any(each.__name__ == class_name for each in type(value).__mro__)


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
