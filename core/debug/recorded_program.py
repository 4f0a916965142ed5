"""The program that made a recorded run. Nothing of it is run until the user has agreed."""

from __future__ import annotations

import os
from dataclasses import dataclass

from graphdbg.core.analysis.result import Result
from graphdbg.core.recording.reader import Recording


@dataclass(frozen=True)
class RecordedProgram(Result):
    """What a fork of a run would start. A part that is not on this machine is None."""

    target: str
    python: str | None
    folder: str | None
    config_keys: tuple[str, ...]
    had_context: bool
    context_keys: tuple[str, ...] = ()
    app: str = ""
    """The web application whose start-up would run."""

    @property
    def title(self) -> str:
        startup = f" and the start-up of {self.app}" if self.app else ""
        return self.target + startup + (f", with {self.python}" if self.python else "")

    def describe(self) -> str:
        return f"Forks will run {self.title}."


class Supplied(Result):
    def describe(self) -> str:
        return "Forks will be given that."


def program_of(recording: Recording, run: int) -> RecordedProgram | None:
    origin, about = recording.frame(run).origin, recording.about()
    if not (target := (origin and origin.program) or about.get("program")):
        return None
    python, folder = about.get("python", ""), about.get("folder", "")
    return RecordedProgram(
        target,
        python if os.path.isfile(python) else None,
        folder if os.path.isdir(folder) else None,
        origin.config_keys if origin else (),
        bool(origin and origin.had_context),
        origin.context_keys if origin else (),
        origin.entry.app if origin and origin.entry else "",
    )


def no_program_text(program: RecordedProgram | None) -> str:
    naming = "name its program: `reload app.py`, or --program."
    if program is None:
        return f"This is a recording, with no program to run. To fork it, {naming}"
    return (
        f"This is a recording, with no program to run. A fork would run {program.title}."
        f" To agree to that, use `allow`. Or {naming}"
    )
