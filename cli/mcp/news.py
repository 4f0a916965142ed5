"""What a program has printed, and what has been found, since a client was last told."""

from __future__ import annotations

from graphdbg.core.debug.results import FindingList
from graphdbg.core.debug.session import Session
from graphdbg.core.events import Finding, Printed


class News:
    """Gives each piece of output and each finding once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._early = 0
        self._moment = session.recording.newest() if session.has_recording else 0
        self._told: set[Finding] = set()

    def take(self) -> list[str]:
        parts = {"New findings": self._findings(), "The program printed": self._output()}
        return [f"{title}:\n{text.rstrip()}" for title, text in parts.items() if text.strip()]

    def _findings(self) -> str:
        if self._session.cursor is None:
            return ""
        new = [each for each in self._session.findings().findings if each.finding not in self._told]
        self._told.update(each.finding for each in new)
        return FindingList(new).describe() if new else ""

    def _output(self) -> str:
        session = self._session
        texts = [output.text for output in session.early_output[self._early :]]
        self._early += len(texts)
        if session.has_recording:
            after, self._moment = self._moment, session.recording.newest()
            printed = session.recording.since(Printed, after=after, until=self._moment)
            texts += [moment.event.text for moment in printed]
        return "".join(texts)
