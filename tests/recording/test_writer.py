"""Rows that wait for the next commit are never missed by a reader, nor lost unnoticed."""

import contextlib
import sqlite3

import pytest

from graphdbg.core.events import Printed, RunStarted
from graphdbg.core.recording import file
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.writer import Recorder, WritePosition


@pytest.fixture
def recorder(tmp_path):
    file.create(path := tmp_path / "run.graphdbg")
    with contextlib.closing(Recording(path, live=True)) as recording:
        yield Recorder(recording)


def test_the_writer_reads_a_moment_at_once_and_others_after_a_flush(recorder):
    moment = recorder.add(WritePosition(0, 0), RunStarted("input"))
    assert recorder.recording.moment(moment.id).event.input == "input"
    with contextlib.closing(Recording(recorder.recording.path, live=True)) as other:
        assert other.newest() == 0
        recorder.flush()
        assert other.newest() == moment.id


def test_a_disk_that_fills_during_a_read_fails_the_flush_and_not_the_read(recorder):
    place, recording = WritePosition(0, 0), recorder.recording
    first = recorder.add(place, RunStarted())
    recorder.flush()
    recording.connection.execute("PRAGMA max_page_count = 1")
    recorder.add(place, Printed(None, None, "stdout", "x" * 100_000))
    assert recording.newest() == first.id
    with pytest.raises(sqlite3.OperationalError, match="full"):
        recorder.flush()


@pytest.mark.parametrize("count", [15, 16, 17, 5000])
def test_a_flush_stores_any_number_of_moments_in_order(recorder, count):
    place, texts = WritePosition(0, 0), [str(n) for n in range(count)]
    recorder.add(place, RunStarted())
    for text in texts:
        recorder.add(place, Printed(None, None, "stdout", text))
    recorder.flush()
    with contextlib.closing(Recording(recorder.recording.path, live=True)) as other:
        stored = other.since(Printed, after=0, until=other.newest())
        assert [moment.event.text for moment in stored] == texts
