"""The local variables of the frames that an exception left."""

from __future__ import annotations

from graphdbg.core.recording.failures import own_frames
from graphdbg.core.values.capture import capture
from graphdbg.core.values.text import brief

Locals = list[dict[str, str]]
"""For each of the program's own frames, a short text for each variable."""


def locals_of(error: BaseException) -> Locals:
    """Taken at once. To keep the exception would keep the whole state of each run that failed."""
    return [
        {
            name: brief(capture(value).value, 200)
            for name, value in list(frame.f_locals.items())
            if frame.f_code.co_name != "<module>" and not name.startswith("@")  # pytest's own.
        }
        for frame, _ in own_frames(error)
    ]
