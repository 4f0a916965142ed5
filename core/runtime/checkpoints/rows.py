"""Checkpoints and task records as the JSON arrays that a database stores."""

from __future__ import annotations

import json
from typing import Any

from graphdbg.core.runtime.checkpoints.savers import Checkpoint, TaskRecord
from graphdbg.core.values.storage import BoxRows, to_bytes

_WHOLE = 2**62
"""A weight under which every value is spelled in place."""


def pack_checkpoint(saved: Checkpoint, boxes: BoxRows) -> bytes:
    return _row(
        saved.id - saved.parent if saved.parent else 0,
        saved.step,
        saved.source,
        boxes.pack(saved.values, _WHOLE),
        saved.names,
        saved.writers,
        {key: label for key, label in saved.labels.items() if label != {}} or None,
        boxes.pack(saved.sends),
        boxes.pack(saved.input),
        {key: sorted(seen) for key, seen in saved.joins.items()} or None,
        sorted(saved.deferred) or None,
        sorted(saved.released) or None,
    )


def unpack_checkpoint(
    id: int, data: bytes, progress: dict[str, TaskRecord], boxes: BoxRows
) -> Checkpoint:
    age, step, source, values, names, writers, labels, sends, input, *waits = _columns(data, 12)
    joins, deferred, released = waits
    return Checkpoint(
        id,
        id - age if age else None,
        step,
        source,
        boxes.unpack(values),
        names,
        writers,
        boxes.unpack(sends),
        boxes.unpack(input),
        joins or {},
        deferred or (),
        released or (),
        labels or {},
        progress,
    )


def pack_task(record: TaskRecord, boxes: BoxRows) -> bytes:
    writes = record.writes and [
        (field, _pack_write(value, boxes)) for field, value in record.writes
    ]
    values = map(boxes.pack, (record.sends, record.questions, record.answers))
    return _row(writes, record.names or None, *values, record.error)


def _pack_write(value: Any, boxes: BoxRows) -> Any:
    # A write is not shared with anything, though its members are, so it needs no row of its own.
    return boxes.pack(value, _WHOLE) if getattr(value, "kind", "") == "list" else boxes.pack(value)


def unpack_task(data: bytes, boxes: BoxRows) -> TaskRecord:
    writes, names, sends, questions, answers, error = _columns(data, 6)
    return TaskRecord(
        writes and [(field, boxes.unpack(value)) for field, value in writes],
        names or (),
        boxes.unpack(sends),
        boxes.unpack(questions),
        boxes.unpack(answers),
        error,
    )


def _row(*columns: Any) -> bytes:
    """JSON, without the nulls at its end."""
    end = len(columns)
    while end and columns[end - 1] is None:
        end -= 1
    return to_bytes(columns[:end])


def _columns(data: bytes, count: int) -> list[Any]:
    return [*json.loads(data), *[None] * count][:count]
