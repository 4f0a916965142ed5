"""The program's stores in a debugging session: each branch's view of them.

The first run uses the program's store, or a `StoreOverlay` on one that persists. A fork uses a
`PastOverlay`, which starts from the recording and writes nothing beneath it.
"""

from __future__ import annotations

import copy
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.debuggee.call_recorder import CallRecorder
from graphdbg.core.debuggee.graph_call import GraphCall, debugged_task
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.debuggee.store_past import PastOverlay, RecordedSearches
from graphdbg.core.debuggee.store_recorder import record_in_task, store_event
from graphdbg.core.events import Finding, Moment, StoreItem, StoreUsed
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Cursor, end_of
from graphdbg.core.recording.store_items import StoreItems, graphs_store
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.stores import access
from graphdbg.core.stores.access import Address, RealStore, Steps, StoreAnswer, StoreOp, address_of
from graphdbg.core.stores.names import facts_of
from graphdbg.core.stores.overlay import KnownItem, StoreOverlay, Vectors, copied
from graphdbg.core.values.tree import same

if TYPE_CHECKING:
    from graphdbg.core.debuggee.host import Host

_RULE = "store-read-now"


class SessionStores:
    """All the stores of one host, by their names."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.cursor: Cursor | None = None
        """Where the user's expressions, and routers that are asked again, find the stores."""
        self.has_begun = False
        """Whether a graph has been called, so that there is a recording to write to."""
        self.early: list[StoreUsed] = []
        """What the script did until then."""
        self._seeded = 0
        self._process = os.getpid()
        self._first_is_live = not host.launch.continues
        self._vectors = defaultdict[str, Vectors](dict)
        self._at_start = defaultdict[str, dict[Address, KnownItem]](dict)
        self._live: dict[str, StoreOverlay] = {}
        self._forks: dict[tuple[str, int], PastOverlay] = {}
        self._searches = RecordedSearches()
        self._graph_stores: dict[int, str | None] = {}

    def client(self) -> StoreView:
        """For the code that is running in this context."""
        if UNWATCHED.get():
            return StoreView(self, self.cursor, is_aside=True)
        if task := debugged_task():
            recorder = task[0].recorder
            tip = end_of(recorder.place.branch)
            return StoreView(self, tip, (recorder, task[1]), is_aside=recorder.is_muted)
        # It is the script's call, or that of a thread which some node started.
        gate = min(self.host.gates, key=lambda each: each.stopped)
        return StoreView(self, end_of(gate.branch) if self.has_begun else None)

    def call_starts(self, call: GraphCall) -> None:
        """Call this with the log's lock held, each time that a graph call starts from a seed."""
        place, self.has_begun = call.recorder.place, True
        early, self.early = self.early, []
        for event in () if self.host.launch.continues else early:
            self._seeded = self.host.log.record(place, event).id
        if call.resumption:
            self._undo(call.resumption.call_state.progress.running, place)

    def changed(self, event: StoreUsed, branch: int) -> None:
        """Have a branch see a write that was only recorded."""
        self._first_is_live &= branch != 0
        if overlay := self._forks.get((event.store, branch)):
            for item in event.items:
                overlay.forget(address_of(item))

    def edit(self, event: StoreUsed, at: Position, branch: int) -> Cursor:
        """Record the user's edit, as a stop of the same kind. No task has to start again for it."""
        place = WritePosition.after(at.here.checkpoint_moment, at.here.checkpoint, branch)
        place.graph = at.moment.graph
        moment = self.host.log.record(place, event, at.phase)
        self.changed(event, branch)
        return Cursor(moment.id, branch)

    def repeat(self, moments: Sequence[Moment[StoreUsed]], *, check_only: bool = False) -> bool:
        """Make a recorded call's operations again in the running task, from the recording alone.

        If any of its reads would now give something else, this does nothing and returns False.
        """
        task = debugged_task()
        assert task
        recorder = task[0].recorder
        moments = [each for each in moments if each.event.source in ("real", "session")]
        with self.host.log.lock:
            if not self._reads_alike(moments, recorder.place.branch):
                return False
            for moment in () if check_only else moments:
                record_in_task(
                    recorder, task[1], moment.event._replace(source="session", call=None)
                )
                if moment.event.writes:
                    self.changed(moment.event, recorder.place.branch)
        return True

    def _reads_alike(self, moments: Sequence[Moment[StoreUsed]], branch: int) -> bool:
        written = set()
        for moment in moments:
            event = moment.event
            overlay = self.fork(event.store, branch)
            if event.writes:
                written.add((event.store, address_of(event.items[0])))
            elif event.action != "get":
                if not overlay.finds_as(event.namespace, moments[0]):
                    return False
            elif (event.store, address := address_of(event.items[0])) not in written:
                found = overlay.sighting(address)
                if found is None or not same(found.item.value, event.items[0].value):
                    return False
        return True

    # For views

    @property
    def can_record(self) -> bool:
        return os.getpid() == self._process

    def is_live(self, at: Cursor | None) -> bool:
        return at is None or (at == end_of(0) and self._first_is_live)

    def name(self, real: RealStore, author: CallRecorder | None) -> Steps[str]:
        """The graph's store keeps its recorded name, though a new process may make it otherwise."""
        if author and self.host.launch.continues and real.is_graphs():
            if (run := author.place.run) not in self._graph_stores:
                self._graph_stores[run] = graphs_store(self.host.recording, run)
            if recorded := self._graph_stores[run]:
                facts_of(real.store)["recorded"] = recorded
        return facts_of(real.store).get("recorded") or (yield from real.name())

    def live(self, name: str) -> StoreOverlay:
        return self._live.get(name) or self._live.setdefault(
            name, StoreOverlay(self._vectors[name])
        )

    def fork(self, name: str, branch: int) -> PastOverlay:
        known = self._forks.get((name, branch))
        return known or self._forks.setdefault((name, branch), self.past(name, end_of(branch)))

    def past(self, name: str, at: Cursor) -> PastOverlay:
        shared = self._at_start[name], self._searches, self._vectors[name]
        return PastOverlay(self.host.recording, name, at, *shared, self._seeded)

    def answer_live(
        self, name: str, real: RealStore, ops: Sequence[StoreOp]
    ) -> Steps[list[StoreAnswer]]:
        """As in a plain run. What the first graph call found is kept for forks to go back to."""
        at_start, written = self._at_start[name], [op.address for op in ops if op.writes]
        if real.persists:
            answers = yield from self.live(name).answer(real, ops)
            if not self.has_begun:
                at_start.update({address: self.live(name).known[address] for address in written})
            return answers
        if self.has_begun and (new := [each for each in written if each not in at_start]):
            found = yield from real.run([StoreOp("get", *address) for address in new])
            for address, item in zip(new, found, strict=True):
                own = item and real.item(
                    address, copied(item.value), item.created_at, item.updated_at
                )
                at_start.setdefault(address, KnownItem(own))
        return (yield from access.unchanged(real, ops))

    def _undo(self, running: dict[str, Moment], place: WritePosition) -> None:
        """Take back the writes of tasks that were under way, since they start again."""
        if not running:
            return
        recording, tip = self.host.recording, end_of(place.branch)
        since = min(start.id for start in running.values())
        for moment in [*recording.walk(StoreUsed, at=tip, after=since, backwards=True)]:
            event, start = moment.event, running.get(moment.event.task or "")
            is_own = start and moment.frame == start.frame and moment.id > start.id
            if is_own and event.writes and event.source in ("session", "real"):
                address = address_of(event.items[0])
                last = StoreItems(recording, event.store).latest(address, tip, written=True)
                if last and last.moment.id == moment.id:
                    undo = StoreUsed(
                        event.task,
                        event.node,
                        event.store,
                        "delete",
                        (StoreItem(*address),),
                        "undo",
                    )
                    self.host.log.record(place, undo._replace(options=moment.id))
                    self.changed(undo, place.branch)


class StoreView:
    """The `StoreClient` of one call to a store."""

    protects = True

    def __init__(
        self,
        stores: SessionStores,
        at: Cursor | None,
        task: tuple[CallRecorder, int] | None = None,
        *,
        is_aside: bool = False,
    ) -> None:
        """`at` is None before the first graph call. What is done aside leaves no trace."""
        self._stores, self._at, self._task, self._is_aside = stores, at, task, is_aside
        self.is_fork = is_aside or not stores.is_live(at)
        self._name = ""

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        real.check(ops)
        self._name = yield from self._stores.name(real, self._task and self._task[0])
        # The store that called this one has the branch's view already.
        if access.is_inner_call() or not self.is_fork:
            return (yield from self._stores.answer_live(self._name, real, ops))
        return (yield from self._overlay().answer(real, ops))

    def expired(self, real: RealStore) -> Steps[list[Address]]:
        self._name = yield from self._stores.name(real, self._task and self._task[0])
        return (yield from self._overlay().expired(real))

    def known(self, real: RealStore) -> dict[Address, Any]:
        facts = facts_of(real.store)
        self._name = facts.get("recorded") or facts["name"]
        found = access.drive(real.store, self._overlay().under(real, ()))
        return {address: each.item for address, each in found.items()}

    def note(self, real: RealStore, op: StoreOp, answer: StoreAnswer) -> None:
        stores, log = self._stores, self._stores.host.log
        if self._is_aside or not stores.can_record:
            return
        event = store_event(self._name, op, answer)._replace(of_graph=real.is_graphs())
        if answer.is_real and not op.writes and (real.persists or real.is_copy):
            event = event._replace(source="real")
        with log.lock:
            if self._at is None or log.idle_place is None:
                stores.early.append(event)
                return
            if self._task:
                moment = record_in_task(*self._task, event)
            else:
                place = copy.copy(log.idle_place)
                place.branch = self._at.branch
                moment = log.record(place, event)
            is_news = answer.is_guess or (
                self.is_fork and answer.is_real and self._may_have_changed(real)
            )
            if is_news and _RULE not in stores.host.launch.disabled_rules:
                log.recorder.note(_not_as_it_was(moment, op, answer), moment)

    def _overlay(self) -> StoreOverlay:
        if not self.is_fork:
            return self._stores.live(self._name)
        if self._at is None:
            return StoreOverlay({})
        if self._is_aside:
            return self._stores.past(self._name, self._at)
        return self._stores.fork(self._name, self._at.branch)

    def _may_have_changed(self, real: RealStore) -> bool:
        """Whether the program's store can differ from what the first run found."""
        host = self._stores.host
        return real.persists or (
            host.launch.continues
            and (real.is_copy or StoreItems(host.recording, self._name).is_real())
        )


def _not_as_it_was(moment: Moment, op: StoreOp, answer: StoreAnswer) -> Finding:
    event = moment.event
    assert isinstance(event, StoreUsed)
    what = {
        "get": f"`{'/'.join((*op.namespace, str(op.key)))}`",
        "search": f"this search of `{'/'.join(op.namespace) or '/'}`",
    }.get(op.action, "this list of namespaces")
    reader = f"`{event.node}`" if event.node else "The script"
    did = "read the real store as it is now" if answer.is_real else "was given no item"
    message = f"{reader} {did}: the recording does not hold {what} as it was at the fork."
    nodes = ((*moment.path, event.node),) if event.node else ()
    return Finding(_RULE, "warning", message, f"{event.store} {event.node}", nodes)
