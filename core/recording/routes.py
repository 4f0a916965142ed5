"""The capture of where a router, Command or plan goes next, with each Send's argument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphdbg.core.events import Choice, Routed
from graphdbg.core.tap import Target
from graphdbg.core.values.capture import Capture, capture


def describe_route(
    task: str | None,
    node: str,
    router: str,
    result: Any,
    targets: Sequence[Target] | None,
    fields: Mapping[str, Capture],
) -> Routed:
    shown = list(map(_named, result)) if isinstance(result, (list, tuple)) else _named(result)
    choices = None if targets is None else capture_choices(targets, fields)
    return Routed(task, node, router, capture(shown).value, choices)


def _named(chosen: Any) -> Any:
    return chosen.node if type(chosen).__name__ == "Send" else chosen


def capture_choices(targets: Sequence[Target], fields: Mapping[str, Capture]) -> tuple[Choice, ...]:
    return choices_with(targets, send_arguments(targets, fields)) if targets else ()


def choices_with(targets: Sequence[Target], args: Mapping[int, Capture]) -> tuple[Choice, ...]:
    choices = []
    for index, (node, sent, _, timeout) in enumerate(targets):
        arg = args[index].value if sent else None
        limit = None if timeout is None else capture(timeout).value
        choices.append(Choice(str(node), sent, arg, limit))
    return tuple(choices)


def send_arguments(targets: Sequence[Target], fields: Mapping[str, Capture]) -> dict[int, Capture]:
    """Capture each Send's argument. They often hold parts of the state, and resemble each other."""
    captures: dict[int, Capture] = {}
    previous = None
    for index, target in enumerate(targets):
        if target.sent:
            hint = previous or hint_holding(fields)
            previous = captures[index] = capture(target.arg, hint, recheck=previous is None)
    return captures


def hint_holding(fields: Mapping[str, Capture]) -> Capture:
    """A hint for capturing any container that holds some of the state's values."""
    return Capture(None, None, inner=list(fields.values()))
