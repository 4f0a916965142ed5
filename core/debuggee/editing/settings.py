"""Edits of a run's config and context. Only the edits are recorded, never what they apply to."""

from __future__ import annotations

from typing import Any

from graphdbg.core import wording
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.events import Edited
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.schemas import hints_of
from graphdbg.core.tap import Call
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.paths import Path, parse_path

_COORDINATES = ("thread_id", "checkpoint_id", "checkpoint_ns")


def setting_path(position: Position, path: Path) -> Path | None:
    """The path from `config` or `context` on, if it means one of them and not the state."""
    if position.frame_with(str(path[0])) or position.send_with(str(path[0])):
        return None
    path = path[1:] if path[0] == "runtime" else path
    return path if path and path[0] in ("config", "context") else None


def setting_edits(recording: Recording, run: int, cursor: Cursor) -> list[Edited]:
    """Those made up to the cursor, in this run and in its thread's earlier turns."""
    edits = [each for each in recording.walk(Edited, at=cursor) if each.event.action == "configure"]
    runs = {run}
    while edits and (run := recording.frame(run).follows or 0):
        runs.add(run)
    return [each.event for each in edits if each.run in runs]


def edited_call(recording: Recording, call: Call, run: int, cursor: Cursor) -> Call:
    """`call` with its `setting_edits`; the same object if there are none."""
    for edit in setting_edits(recording, run, cursor):
        call = with_setting(call, parse_path(edit.target), revive(edit.value, edit.target))
    return call


def with_setting(call: Call, path: Path, value: Any) -> Call:
    """The program's own config and context stay as they are."""
    from graphdbg.core.debuggee.editing.replace_at import replace

    if path[0] == "config":
        config = dict(call.config or {})
        config["configurable"] = config.get("configurable") or {}
        if path[1:] == ("configurable",):
            own = config["configurable"]
            value = {name: own[name] for name in _COORDINATES if name in own} | value
        return call._replace(config=replace(config, path, value))
    return call._replace(context=replace({} if call.context is None else call.context, path, value))


def check_setting(graph: Graph, call: Call, path: Path, value: Any) -> None:
    """Refuse what could only fail the run, or move it to another thread."""
    if path[0] == "context":
        _check_context(getattr(graph.compiled, "context_schema", None), call, path, value)
    elif len(path) == 1 or (path[1:] == ("configurable",) and type(value) is not dict):
        raise Refused("Set one entry of the config, as in `set config.configurable.model = 'x'`.")
    elif {*path[1:3], *(value if path[1:] == ("configurable",) else ())}.intersection(_COORDINATES):
        raise Refused("A run stays on its thread. To open another, use --thread.")
    elif path[1] == "recursion_limit" and (type(value) is not int or value < 1):
        raise Refused("`recursion_limit` is a whole number, from 1 up.")
    with_setting(call, path, value)


def _check_context(schema: Any, call: Call, path: Path, value: Any) -> None:
    """An engine makes a dict into the schema's class only when the run starts."""
    context = with_setting(call, path, value).context
    if type(context) is not dict or not isinstance(schema, type) or not record_kind(schema):
        return
    if len(path) > 1 and path[1] not in (members := list(hints_of(schema))):
        advice = wording.suggestion(path[1], members, "members")
        raise Refused(f"`context` has no member `{path[1]}`. {advice}")
    try:
        schema(**context)
    except Exception as error:
        raise Refused(f"That makes no {schema.__name__}: {error}") from None
