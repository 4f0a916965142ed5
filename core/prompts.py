"""Find the prompts that a node holds or names, without running any of its code."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from types import CodeType, FunctionType, MethodType
from typing import Any

from graphdbg.core.attributes import is_a, stored_attributes
from graphdbg.core.source import is_library

_PREBUILT = "langchain.", "langgraph."
_ROUTINES = FunctionType, MethodType, functools.partial
_MOST_FUNCTIONS, _LONGEST_PROMPT = 40, 50_000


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
        if is_a(value, "SystemMessage"):
            return value.content if isinstance(value.content, str) else str(value.text)
        if is_a(value, "PromptTemplate"):
            return str(value.template)
        if is_a(value, "ChatPromptTemplate"):
            return "\n".join(map(_message_template, value.messages))
        if is_a(value, "ModelNode"):
            parts = [value.system_message]
        elif is_a(value, "RunnableSequence"):
            parts = value.steps
        elif is_a(value, "RunnableCallable") and value.func.__module__.startswith(_PREBUILT):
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
    if is_a(action, "Runnable"):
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
