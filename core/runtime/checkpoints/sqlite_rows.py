"""Checkpoints and task records as the JSON arrays that `sqlite` stores."""

from __future__ import annotations

import json
from typing import Any

from graphdbg.core.runtime.checkpoints.savers import Checkpoint, TaskRecord
from graphdbg.core.values.storage import Blobs, to_bytes

_WHOLE = 2**62
"""A weight under which every value is spelled in place."""


def pack_checkpoint(saved: Checkpoint, blobs: Blobs) -> bytes:
    return _row(
        saved.id - saved.parent if saved.parent else 0,
        saved.step,
        saved.source,
        blobs.pack(saved.values, _WHOLE),
        saved.names,
        saved.writers,
        {key: label for key, label in saved.labels.items() if label != {}} or None,
        blobs.pack(saved.sends),
        blobs.pack(saved.input),
        {key: sorted(seen) for key, seen in saved.joins.items()} or None,
        sorted(saved.deferred) or None,
        sorted(saved.released) or None,
    )


def unpack_checkpoint(
    id: int, data: bytes, progress: dict[str, TaskRecord], blobs: Blobs
) -> Checkpoint:
    age, step, source, values, names, writers, labels, sends, input, *waits = _columns(data, 12)
    joins, deferred, released = waits
    return Checkpoint(
        id,
        id - age if age else None,
        step,
        source,
        blobs.unpack(values),
        names,
        writers,
        blobs.unpack(sends),
        blobs.unpack(input),
        joins or {},
        deferred or (),
        released or (),
        labels or {},
        progress,
    )


def pack_task(record: TaskRecord, blobs: Blobs) -> bytes:
    writes = record.writes and [
        (field, _pack_write(value, blobs)) for field, value in record.writes
    ]
    values = map(blobs.pack, (record.sends, record.questions, record.answers))
    return _row(writes, record.names or None, *values, record.error)


def _pack_write(value: Any, blobs: Blobs) -> Any:
    # A write is not shared with anything, though its members are, so it needs no row of its own.
    return blobs.pack(value, _WHOLE) if getattr(value, "kind", "") == "list" else blobs.pack(value)


def unpack_task(data: bytes, blobs: Blobs) -> TaskRecord:
    writes, names, sends, questions, answers, error = _columns(data, 6)
    return TaskRecord(
        writes and [(field, blobs.unpack(value)) for field, value in writes],
        names or (),
        blobs.unpack(sends),
        blobs.unpack(questions),
        blobs.unpack(answers),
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
