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
    if session.cursor is None or session.position.status != "finished":
        return change()
    end = session.position
    first = session.recording.first(
        after=Cursor(end.moment.run, end.cursor.branch), phases=["plan"]
    )
    session.move(end.cursor._replace(moment=first.id) if first else end.cursor)
    try:
        return change()
    except Refused:
        session.move(end.cursor)
        raise
