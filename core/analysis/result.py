"""The base of everything that the debugger answers with."""

from __future__ import annotations

from typing import Any, ClassVar

from graphdbg.core.recording.reader import Cursor


class Result:
    """An answer as data. Front ends read its fields, or take its text or its JSON."""

    is_aside: ClassVar[bool] = False
    """Its text is said after where the cursor is, and not in place of that."""

    def describe(self) -> str:
        """For a person. Empty where there is no more to say than where the cursor is."""
        return ""

    def to_json(self) -> Any:
        """The `value` of a reply."""
        return dict(vars(self))

    @property
    def jump(self) -> Cursor | None:
        """A moment that the answer is about, for a front end to offer."""
        return None
