"""What a new process needs from the old one and must never be stored.

A script's config, context and context variables go through the session as bytes that it does not
look into.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.events import BuildingStep
from graphdbg.core.protocol import Settings
from graphdbg.core.tap import Call
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import RestoreError, restore
from graphdbg.core.values.storage import dump_values, load_values
from graphdbg.core.values.tree import Value, first_flaw


class CarriedCall(NamedTuple):
    """A script's call, as the next process gets it."""

    call: Call
    variables: dict[str, Any]
    """The program's own context variables, by their names."""
    building: tuple[BuildingStep, ...]
    statement: int
    """How many of the script's top-level statements could have called a graph by then."""


def settings_of(
    run: int,
    call: Call,
    graph_config: Mapping[str, Any] | None = None,
    building: tuple[BuildingStep, ...] = (),
    statement: int = 0,
) -> Settings:
    """Describe the call that is being made. `graph_config` is what `with_config` gave its graph."""
    graph_config = graph_config or {}
    config = {**graph_config, **(call.config or {})}
    bound, given = graph_config.get("configurable"), config.pop("configurable", None)
    configurable = {**(bound or {}), **(given or {})}
    own = {("configurable", key): value for key, value in configurable.items()}
    own |= {("call", "context"): call.context} if call.context is not None else {}
    for variable, value in contextvars.copy_context().items():
        if _is_the_programs(variable):
            own["variable", variable.name] = value
    entries = {("config", key): value for key, value in config.items()} | own
    entries |= {
        ("call", name): value for name in ("options", "is_async") if (value := getattr(call, name))
    }
    is_whole = not any(first_flaw(capture(value).value) for value in own.values())
    packed = _pack(entries) if entries else b""
    steps = tuple(step._replace(values=dump_values([step.values])) for step in building)
    return Settings(run, packed, is_whole, statement, steps)


def carried_call(call: Call, settings: Settings) -> CarriedCall:
    """Lay a recorded run's settings over those that loading the program found."""
    config = dict(call.config or {})
    parts: dict[str, dict[str, Any]] = {"config": config, "call": {}, "variable": {}}
    parts["configurable"] = config["configurable"] = dict(config.get("configurable") or {})
    for (part, key), value in (_unpack(settings.packed) if settings.packed else {}).items():
        parts[part][key] = value
    building: tuple[BuildingStep, ...] = ()
    with contextlib.suppress(RestoreError):
        building = tuple(step._replace(values=_read(step.values)) for step in settings.building)
    call = call._replace(config=config, **parts["call"])
    return CarriedCall(call, parts["variable"], building, settings.statement)


def context_with(context: contextvars.Context, variables: Mapping[str, Any]) -> contextvars.Context:
    """A copy in which the program's context variables have the values that were carried."""
    context = context.copy()
    for variable in _own_variables() if variables else ():
        if variable.name in variables:
            context.run(variable.set, variables[variable.name])
    return context


@functools.lru_cache(1024)
def _is_the_programs(variable: contextvars.ContextVar[Any]) -> bool:
    return not variable.name.startswith("graphdbg") and variable in _own_variables()


def _own_variables() -> Iterator[contextvars.ContextVar[Any]]:
    for name, module in list(sys.modules.items()):
        names = stored_attributes(module)
        if name == "__main__" or is_own(str(names.get("__file__") or "<none>")):
            yield from (v for v in list(names.values()) if type(v) is contextvars.ContextVar)


def _pack(entries: dict[Any, Any]) -> bytes:
    return dump_values(capture(entry).value for entry in entries.items())


def _unpack(packed: bytes) -> dict[Any, Any]:
    """The entries that can be rebuilt."""
    entries = []
    for entry in load_values(packed):
        with contextlib.suppress(RestoreError):
            entries.append(restore(entry, imports=True))
    return dict(entries)


def _read(packed: bytes) -> Value:
    """One value, which can outlive its bytes."""
    [value] = [capture(restore(each, imports=True)).value for each in load_values(packed)]
    return value
