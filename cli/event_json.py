"""Events as JSON objects. Times and engine-made ids are left out, so both engines agree."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

from graphdbg.core import events
from graphdbg.core.analysis.calls import row_of
from graphdbg.core.events import Moment, Pairs
from graphdbg.core.recording.calls import ended_at
from graphdbg.core.recording.kinds import NAMES
from graphdbg.core.recording.reader import Recording
from graphdbg.core.values.text import to_json

_BUDGET = 2000
"""Characters of a value, beyond which an event abbreviates it."""


def event_json(recording: Recording, moment: Moment) -> list[dict[str, Any]]:
    """One object, or one for each token, or none for the debugger's own bookkeeping."""
    event = moment.event
    if isinstance(event, events.Answered | events.Exited):
        return []
    step = moment.step
    if isinstance(event, events.RunEnded) and moment.checkpoint is not None:
        step -= not recording.checkpoint(moment.checkpoint).tasks
    head = {
        "type": "event",
        "event": NAMES[type(event)],
        "step": step,
        "path": list(moment.path),
    }
    head |= {name: getattr(event, name) for name in ("node", "task") if hasattr(event, name)}
    if isinstance(event, events.Streamed):
        cuts = pairwise(accumulate(event.sizes, initial=0))
        return [head | {"text": event.text[start:end]} for start, end in cuts]
    if isinstance(event, events.CallEnded):
        row = row_of(ended_at(recording, moment.id)).to_json()
        del row["seconds"]
        return [head | row | {"reply": _value(event.reply)}]
    return [head | _details(moment)]


def _details(moment: Moment) -> dict[str, Any]:
    match event := moment.event:
        case events.RunStarted():
            return {"input": _value(event.input)}
        case events.Planned():
            return {"next": list(event.nodes), "checkpoint": moment.checkpoint}
        case events.Routed():
            targets = [choice.node for choice in event.choices or ()]
            return {"router": event.router, "result": _value(event.result), "targets": targets}
        case events.TaskFinished():
            return {"writes": _pairs(event.writes), "goto": [choice.node for choice in event.goto]}
        case events.CallStarted():
            names = {name: getattr(event, name) for name in ("number", "kind", "name", "parent")}
            return names | {"request": _value(event.request)}
        case events.Merged():
            old, update, new = map(_value, (event.old, event.update, event.new))
            return {"field": event.field, "old": old, "update": update, "new": new}
        case events.Committed():
            upcoming = [task.node for task in event.checkpoint.tasks]
            return {
                "checkpoint": moment.checkpoint,
                "changed": sorted(event.changed),
                "next": upcoming,
            }
        case events.Interrupted():
            return {"values": [_value(value) for _, value in event.questions]}
        case events.AttemptFailed():
            return {"attempt": event.attempt, "error": str(event.failure)}
        case events.Failed():
            return {"error": str(event.failure)}
        case events.Edited():
            made = moment.checkpoint if event.checkpoint else None
            return {
                "action": event.action,
                "target": event.target,
                "value": _value(event.value),
                "checkpoint": made,
            }
        case events.Printed():
            return {"stream": event.stream, "text": event.text}
        case events.StoreUsed():
            items = [
                {"namespace": list(item.namespace), "key": item.key, "value": _value(item.value)}
                for item in event.items
            ]
            return {"action": event.action, "items": items, "source": event.source}
        case events.RunEnded():
            return {"status": event.status}
    return {}


def _value(value: Any) -> Any:
    return to_json(value, _BUDGET)


def _pairs(pairs: Pairs) -> dict[str, Any]:
    return {name: _value(value) for name, value in pairs}
