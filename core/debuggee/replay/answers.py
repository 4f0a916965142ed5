"""Give a call that is about to be made the reply of a recorded one."""

from __future__ import annotations

from graphdbg.core.calls.errors import rebuild_error
from graphdbg.core.calls.scope import CallAnswer
from graphdbg.core.debuggee.replay.known_calls import Answer
from graphdbg.core.debuggee.replay.rules import BranchReplay
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.debuggee.task_calls import CallUnderWay
from graphdbg.core.errors import Refused

_REPLAYED_FIELDS = ("reply", "usage", "model", "finish", "sizes", "request")


def give_answer(replay: BranchReplay, call: CallUnderWay, answer: Answer) -> bool:
    """Returns False, and changes nothing, if the reply cannot be rebuilt."""
    first = replay.first_of(answer)
    if (reply := rebuilt_answer(replay, first)) is None:
        return False
    event = first.end.event
    replay.take(answer)
    call.answer, call.effects_due = reply, list(event.effects)
    call.stands_for, call.follows = replay.known.place_of(answer)
    call.store_uses_due = replay.known.store_uses(first)
    call.notes |= {name: getattr(event, name) for name in _REPLAYED_FIELDS}
    call.notes |= {"origin": first.end.id, "source": "edited" if first.is_edited else "replayed"}
    return True


def rebuilt_answer(replay: BranchReplay, answer: Answer) -> CallAnswer | None:
    event, id = answer.end.event, replay.first_of(answer).asked.event.id
    try:
        if event.failure and event.reply is None:
            error = rebuild_error(revive(event.error, "the error")) if event.error else None
            return CallAnswer(error=error) if error else None
        return CallAnswer(revive(event.reply, "the reply"), None, event.sizes, id)
    except Refused:
        return None


def repeat_task_effects(call: CallUnderWay) -> None:
    """Call `interrupt()` and write to the custom stream, as the recorded call did."""
    for kind, value in call.effects_due:
        effect = revive(
            value.get(0) if kind == "interrupt" else value, f"what call {call.number} did"
        )
        call.scope.recorder.graph.repeat_effect(kind, effect)
