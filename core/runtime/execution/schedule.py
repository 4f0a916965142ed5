"""The schedule of a run: what runs next, and the joins and deferred nodes that still wait."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime.building.program import Program
from graphdbg.core.tap import Snapshot, Target
from graphdbg.core.topology import START

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task

_NONE: frozenset[str] = frozenset()


class Schedule:
    """Attributes are replaced and never changed in place, so a checkpoint can share them."""

    names: Sequence[str] = ()
    """The nodes to run by name, sorted."""
    sends: Sequence[Target] = ()
    input: Any = None
    """What START is to apply, when it is the plan."""
    joins: Mapping[str, frozenset[str]] = {}
    """The sources that have arrived. A join stays full until its target has run."""
    deferred = _NONE
    """Deferred nodes that were named while others were still running."""
    released = _NONE
    """The deferred nodes among `names`."""
    writers: Sequence[str] = ()
    """The nodes that last ran by name, as one of which an edit is made by default."""

    def advance(self, program: Program, tasks: Sequence[Task], *, ran: bool = True) -> None:
        """Plan what follows `tasks`: those of the plan if it `ran`, or else an edit's."""
        named: set[str] = set()
        sends = []
        for task in tasks:
            named.update(task.node.successors)
            for target in task.targets:
                if target.sent:
                    sends.append(target)
                else:
                    named.add(target.node)
        if program.waits:
            if ran:
                self._consume(program)
            self._wait(program, named, tasks)
        if ran and self.names:
            self.writers = self.names
        self.names, self.sends = sorted(named), sends

    def replace(self, program: Program, input: Any) -> None:
        """Drop the plan in favour of a new input. Half-filled joins go on waiting."""
        if program.waits:
            self._consume(program)
        self.names, self.sends, self.input = (START,), (), input

    def add(self, program: Program, targets: Sequence[Target]) -> None:
        """Plan what a Command given as the input names. Its Sends replace those planned."""
        named = {target.node for target in targets if not target.sent}
        # In LangGraph a deferred node then waits for a step to end, even if none is to come.
        held = _NONE if program.strict else program.deferred.intersection(named)
        self.deferred |= held
        self.released -= held
        self.names = sorted(named.union(self.names) - held)
        self.sends = [target for target in targets if target.sent] or self.sends

    def snapshot(
        self, program: Program, step: int, values: Mapping[str, Any], last_step: int | None
    ) -> Snapshot:
        return Snapshot(
            step,
            dict(values),
            [*map(Target, self.names), *self.sends],
            {
                key: sorted(seen)
                for key, seen in self.joins.items()
                if not self._fired(program, key)
            },
            sorted(self.deferred),
            last_step,
        )

    def plant(self, program: Program, snapshot: Snapshot) -> None:
        self.names = sorted({task.node for task in snapshot.tasks if not task.sent})
        self.sends = [task for task in snapshot.tasks if task.sent]
        self.joins = {
            key: frozenset(seen)
            for key, seen in snapshot.joins.items()
            if seen and key in program.joins
        }
        self.deferred = program.deferred.intersection(snapshot.deferred)
        self.released = program.deferred.intersection(self.names)

    def _is_full(self, program: Program, key: str) -> bool:
        return self.joins[key].issuperset(program.joins[key].sources)

    def _fired(self, program: Program, key: str) -> bool:
        target = program.joins[key].target
        return self._is_full(program, key) and (
            target in self.released or target not in program.deferred
        )

    def _consume(self, program: Program) -> None:
        self.joins = {k: seen for k, seen in self.joins.items() if not self._fired(program, k)}
        self.released = _NONE

    def _wait(self, program: Program, named: set[str], tasks: Sequence[Task]) -> None:
        """Add to `named` the nodes whose wait is over, and take out those whose wait begins."""
        joins = self.joins = dict(self.joins)
        for task in tasks:
            for key in task.node.joins:
                joins[key] = joins.get(key, _NONE) | {task.node.name}
        joined = {program.joins[key].target for key in joins if self._is_full(program, key)}
        held = program.deferred.intersection(named)
        self.deferred |= held
        self.released -= held
        named |= joined
        named -= program.deferred
        if not named:
            self.released |= self.deferred | joined
            self.deferred = _NONE
        named |= self.released
