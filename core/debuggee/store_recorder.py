"""Record what a task does with stores, and leave the doing to the program's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphdbg.core.calls.scope import current_caller
from graphdbg.core.debuggee.call_recorder import CallRecorder, recorded_task
from graphdbg.core.events import Moment, StoreItem, StoreUsed
from graphdbg.core.faults import OnFault, guarded
from graphdbg.core.stores import access
from graphdbg.core.stores.access import Address, RealStore, Steps, StoreAnswer, StoreOp
from graphdbg.core.stores.overlay import items_in, recorded_form
from graphdbg.core.values.capture import capture


def record_stores(on_fault: OnFault) -> None:
    """From now on, record the store operations of each task that has a `CallRecorder`."""

    def client() -> StoreRecorder | None:
        task = recorded_task()
        return task and StoreRecorder(*task, on_fault)

    access.CLIENT_FINDERS.insert(0, client)


class StoreRecorder:
    """The `StoreClient` of a task that is only recorded."""

    protects = is_fork = False

    def __init__(self, recorder: CallRecorder, task: int, on_fault: OnFault) -> None:
        self._recorder, self._task, self.on_fault = recorder, task, on_fault
        self._name = ""

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        try:
            self._name = yield from real.name()
        except Exception as error:
            self.on_fault(error)
        return (yield from access.unchanged(real, ops))

    @guarded
    def note(self, real: RealStore, op: StoreOp, answer: StoreAnswer) -> None:
        event = store_event(self._name, op, answer)
        event = event._replace(source="real", of_graph=real.is_graphs())
        record_in_task(self._recorder, self._task, event)

    def known(self, real: RealStore) -> dict[Address, Any]:
        return {}

    def expired(self, real: RealStore) -> Steps[list[Address]]:
        return access.at_once([])


def record_in_task(recorder: CallRecorder, task: int, event: StoreUsed) -> Moment:
    with recorder.log.lock:
        # A thread may outlive the step of the task that started it.
        if task < len(recorder.events.tasks):
            key, node = recorder.events.tasks[task][:2]
            event = event._replace(task=key, node=node)
        if (caller := current_caller()) and caller.call:
            event = event._replace(call=caller.call.number)
        return recorder.log.record(recorder.place, event)


def store_event(store: str, op: StoreOp, answer: StoreAnswer) -> StoreUsed:
    """An operation as an event of no task."""
    items = tuple(map(recorded_form, items_in(op, answer.result)))
    if answer.written is not None:
        items = (recorded_form(answer.written),)
    elif op.writes or (op.action == "get" and not items):
        value = dict(op.value) if isinstance(op.value, Mapping) else op.value
        items = (StoreItem(op.namespace, str(op.key), capture(value).value),)
    return StoreUsed(
        None,
        None,
        store,
        op.action,
        items,
        namespace=op.namespace if op.action == "search" else (),
        options=capture(dict(op.options)).value if op.options else None,
        namespaces=tuple(map(tuple, answer.result)) if op.action == "list" else (),
    )
