"""The arguments that a tool gets from the runtime rather than from the model.

The marks of `tool_types` are recognised by name, so LangGraph's own work too.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    NamedTuple,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from graphdbg.core.runtime.agents import foreign
from graphdbg.core.versions import signature_of

if TYPE_CHECKING:
    from graphdbg.core.runtime.agents.tool_types import ToolRuntime

_UNTYPED = {"Any", "NoneType", "object"}
_KINDS = (
    "InjectedState",
    "InjectedStore",
    "InjectedToolCallId",
    "ToolRuntime",
    "InjectedToolArg",
    "_DirectlyInjectedToolArg",
)


class Injection(NamedTuple):
    """One argument that the model does not choose."""

    kind: str
    mark: Any
    is_optional: bool


def injections_of(tool: Any) -> dict[str, Injection]:
    """By the name of the argument."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    hints = get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}
    parameters = signature_of(function).parameters.values() if function else ()
    hints = {p.name: hints.get(p.name) for p in parameters}
    optional = {p.name for p in parameters if p.default is not p.empty}
    if hasattr(tool, "get_input_schema"):
        for name, field in getattr(tool.get_input_schema(), "model_fields", {}).items():
            hints[name] = hints.get(name), field.rebuild_annotation()
            if not field.is_required():
                optional.add(name)
    found = {}
    for name, hint in hints.items():
        marks = dict(_marks(hint))
        if name == "runtime" and marks.keys() <= _UNTYPED:
            marks["ToolRuntime"] = object
        if kind := next((kind for kind in _KINDS if kind in marks), None):
            found[name] = Injection(kind, marks[kind], name in optional)
    return found


def inject(
    injections: dict[str, Injection], call: dict[str, Any], runtime: ToolRuntime, messages_key: str
) -> dict[str, Any]:
    """The call's arguments with the runtime's. Whatever the model gave for those is dropped."""
    arguments = {name: value for name, value in call["args"].items() if name not in injections}
    state = {messages_key: runtime.state} if isinstance(runtime.state, list) else runtime.state
    for name, (kind, mark, is_optional) in injections.items():
        if kind == "ToolRuntime":
            is_ours = isinstance(runtime, mark)
            arguments[name] = runtime if is_ours else foreign.tool_runtime(mark, runtime)
        elif kind == "InjectedToolCallId":
            arguments[name] = call["id"]
        elif kind == "InjectedStore":
            if runtime.store is None:
                raise ValueError(
                    f"The tool `{call['name']}` takes the store. Give one to `compile(store=...)`."
                )
            arguments[name] = runtime.store
        elif kind == "InjectedState":
            field = getattr(mark, "field", None)
            try:
                arguments[name] = _member(state, field) if field else state
            except (KeyError, AttributeError) as error:
                if isinstance(runtime.state, list):
                    raise ValueError(f"A list of messages has no field `{field}`.") from None
                if not is_optional:
                    error.add_note(f"The tool `{call['name']}` takes this field, which is not set.")
                    raise
    return arguments


def _member(state: Any, field: str) -> Any:
    return state[field] if isinstance(state, dict) else getattr(state, field)


def _marks(hint: Any) -> Iterator[tuple[str, Any]]:
    """Each class or instance in an annotation, after the name of each class that it belongs to."""
    origin = get_origin(hint)
    if type(hint) is tuple or origin in (Annotated, Union, UnionType):
        for part in hint if type(hint) is tuple else get_args(hint):
            yield from _marks(part)
    else:
        mark = origin or hint
        for cls in (mark if isinstance(mark, type) else type(mark)).__mro__:
            yield cls.__name__, mark
