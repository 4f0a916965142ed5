"""What the panes share in starting a branch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording.reader import Cursor

T = TypeVar("T")


def where_it_matters(session: Session, change: Callable[[], T]) -> T:
    """Make a change at the cursor. After the end nothing is left to run, so there, at the start."""
    end = session.position if session.cursor else None
    # A test or script may have failed after it.
    if not (end and (end.status == "finished" or (end.ended and end.ended.status == "finished"))):
        return change()
    first = session.recording.first(
        after=Cursor(end.moment.run, end.cursor.branch), phases=["plan"]
    )
    session.move(end.cursor._replace(moment=first.id) if first else end.cursor)
    try:
        return change()
    except Refused:
        session.move(end.cursor)
        raise
