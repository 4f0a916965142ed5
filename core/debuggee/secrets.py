"""What a graph declares to be private, found before it is captured so that it is never recorded.

That is a `SecretStr` field, which an engine stores as it was written and converts only for the
node, and what the program keeps out of its own checkpoints: an `UntrackedValue`, an excluded field.
"""

from __future__ import annotations

import os
import typing
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from graphdbg.core.engines.interface import Graph
from graphdbg.core.schemas import hints_of
from graphdbg.core.tap import Call, is_command
from graphdbg.core.values.decompose import SECRET, record_kind
from graphdbg.core.values.objects import own_modules
from graphdbg.core.values.scrubbing import is_secret_type, learn, learn_from, learn_named
from graphdbg.core.values.withheld import NOT_RECORDED, disclose, withhold
from graphdbg.core.versions import pydantic_fields

_EXCLUDED = Annotated[Any, "excluded"]
_private_fields = weakref.WeakKeyDictionary[Graph, dict[str, Any]]()
_globals_seen: dict[str, int] = {}


def conceal_call(graph: Graph, call: Call) -> None:
    """Before a call's start is recorded: its input and settings, and the program's clients."""
    if not call.nested:
        for name, module in own_modules():
            if _globals_seen.get(name) != len(space := vars(module)):
                _globals_seen[name] = len(space)
                learn_from(space, lasting=True)
        learn_from(call.config)
        learn_from(call.context)
    conceal_state(graph, call.input.update if is_command(call.input) else call.input)


def conceal_state(graph: Graph, state: Any) -> None:
    """`conceal_fields`, for a dict or a schema's instance."""
    conceal_fields(graph, list(_members_of(state).items()))


def conceal_fields(graph: Graph, values: Iterable[tuple[str, Any]]) -> None:
    private = _private_fields.get(graph)
    if private is None:
        hints = {**graph.field_types, **_excluded(graph.state_schema)}
        private = {name: hint for name, hint in hints.items() if _is_private(hint, set())}
        _private_fields[graph] = private
    for name, value in values:
        learn_named(name, value)
        if name in private:
            withhold(_private_parts(value, private[name]), name)
        elif private:
            disclose(value)


def api_key_names() -> str:
    """The variables that hold API keys. An offline replay makes up values for those it lacks."""
    return " ".join(sorted(name for name in os.environ if name.endswith(("API_KEY", "APIKEY"))))


def is_encrypted(graph: Graph, saver: object = None) -> bool:
    """Whether the program's checkpointer, or one that a call brings, encrypts what it stores."""
    serde = getattr(saver or getattr(graph.compiled, "checkpointer", None), "serde", None)
    return any("encrypt" in cls.__name__.lower() for cls in type(serde).__mro__)


def _private_parts(value: Any, hint: Any) -> Iterator[tuple[Any, str]]:
    """Each with the text to show for it."""
    if not _is_private(hint, set()):
        return
    if _is_unstored(hint):
        yield value, NOT_RECORDED
    elif isinstance(hint, type) and is_secret_type(hint):
        if type(value) in (str, bytes):
            learn(value)
            yield value, SECRET
    elif hints := _member_hints(hint):
        for name, member in _members_of(value).items():
            # A model's own excluded fields are left out as it is captured.
            if hints.get(name) is not _EXCLUDED or isinstance(value, Mapping):
                yield from _private_parts(member, hints.get(name))
    else:
        contained = value.values() if type(value) is dict else value
        parts = [value, *contained] if type(value) in (dict, list, tuple, set) else [value]
        for argument in typing.get_args(hint):
            for part in parts:
                yield from _private_parts(part, argument)


def _is_private(hint: Any, seen: set[int]) -> bool:
    """Whether a value of this type can have a private part."""
    if id(hint) in seen:
        return False
    seen.add(id(hint))
    if _is_unstored(hint) or (isinstance(hint, type) and is_secret_type(hint)):
        return True
    inner = (*typing.get_args(hint), *_member_hints(hint).values())
    return any(_is_private(each, seen) for each in inner)


def _is_unstored(hint: Any) -> bool:
    marks = hint.__metadata__ if typing.get_origin(hint) is Annotated else ()
    channels = [typing.get_origin(mark) or mark for mark in marks]
    classes = [mark if isinstance(mark, type) else type(mark) for mark in channels]
    is_untracked = any(base.__name__ == "UntrackedValue" for c in classes for base in c.__mro__)
    return is_untracked or hint is _EXCLUDED


def _member_hints(hint: Any) -> dict[str, Any]:
    if not isinstance(hint, type) or not (record_kind(hint) or hasattr(hint, "__total__")):
        return {}
    return hints_of(hint) | _excluded(hint)


def _excluded(schema: Any) -> dict[str, Any]:
    return {name: _EXCLUDED for name, field in pydantic_fields(schema).items() if field.exclude}


def _members_of(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, dict):
        return value
    return getattr(value, "__dict__", {}) if record_kind(type(value)) else {}
