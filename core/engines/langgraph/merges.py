"""Reports of each write as LangGraph applies it. No reducer is called an extra time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langgraph.channels import BinaryOperatorAggregate

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import value_of
from graphdbg.core.faults import guarded
from graphdbg.core.tap import UNSET, Tap


def report_merges(
    tap: Tap, channels: dict[str, Any], fields: dict[str, str], tasks: Sequence[tuple[int, Any]]
) -> dict[str, Any]:
    """Stand in for the channels that `tasks` write, which are given in the order of reduction.

    Returns the channels themselves, to be put back if the step fails before it comes to them.
    """
    spies: dict[str, _Spy] = {}
    for index, task in tasks:
        for name, _ in task.writes:
            if name in fields:
                if name not in spies:
                    spies[name] = _Spy(tap, channels, name, fields[name])
                spies[name].writers.append(index)
    channels.update(spies)
    return {name: spy.channel for name, spy in spies.items()}


class _Spy:
    """Stands in for a channel until its writes are applied, and reports them."""

    def __init__(self, tap: Tap, channels: dict[str, Any], name: str, field: str) -> None:
        self.tap, self.channel, self.field = tap, channels[name], field
        self._channels, self._name, self.on_fault = channels, name, tap.on_fault
        self.writers: list[int] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.channel, name)

    def update(self, updates: Sequence[Any]) -> bool:
        # The checkpoint comes next, and how a channel is saved depends on its class.
        self._channels[self._name] = self.channel
        if not updates:
            return bool(self.channel.update(updates))
        if len(updates) > 1 and self._folds(updates):
            return self._fold(updates)
        old = self._value()
        changed = bool(self.channel.update(updates))
        update = updates[0] if len(updates) == 1 else list(updates)
        self._report(self.writers, old, update)
        return changed

    def _fold(self, updates: Sequence[Any]) -> bool:
        changed = overwritten = False
        for place, (writer, update) in enumerate(zip(self.writers, updates, strict=True)):
            old = self._value()
            if not overwritten:
                # An Overwrite discards the writes after it, and a second one raises, but only
                # within one batch.
                overwritten = old is not UNSET and private_api.get_overwrite(update)[0]
                changed |= self.channel.update(updates[place:] if overwritten else [update])
            self._report([writer], old, update)
        return changed

    @guarded
    def _folds(self, updates: Sequence[Any]) -> bool:
        """Whether giving the channel a batch one write at a time comes to the same."""
        is_plain = type(self.channel).update is BinaryOperatorAggregate.update
        if not (is_plain or isinstance(self.channel, private_api.TranscriptChannel)):
            return False
        if len(updates) != len(self.writers):
            raise ValueError(f"A write to `{self.field}` comes from no known task.")
        return True

    @guarded
    def _value(self) -> Any:
        return value_of(self.channel)

    @guarded
    def _report(self, writers: Sequence[int], old: Any, update: Any) -> None:
        self.tap.merged(writers, self.field, old, update, value_of(self.channel))
