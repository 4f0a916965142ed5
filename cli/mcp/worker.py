"""Carry out commands in the background, so that a request need not wait for their end."""

from __future__ import annotations

import threading
import time
import traceback
from collections.abc import Callable

from graphdbg.cli.api import Debugger
from graphdbg.cli.mcp.news import News
from graphdbg.core.debug import commands
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError, Refused


class CommandWorker:
    """A session, the command that it is carrying out, and the replies not yet handed over."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.failed = False
        self._debugger, self._news = Debugger(session), News(session)
        self._busy, self._telling = threading.Lock(), threading.Lock()
        self._parts: list[str] = []

    def start(self, work: Callable[[], None], deadline: float) -> bool:
        """Begin `work` once the work before it has succeeded, unless time runs out first."""
        if not self._busy.acquire(timeout=max(0, deadline - time.monotonic())):
            return False
        if self.failed:
            self._busy.release()
            return False
        threading.Thread(target=self._carry_out, args=(work,), daemon=True).start()
        return True

    def wait(self, deadline: float) -> bool:
        if is_free := self._busy.acquire(timeout=max(0, deadline - time.monotonic())):
            self._busy.release()
        return is_free

    def take(self) -> tuple[list[str], bool]:
        """The replies and news so far, and whether a command was refused."""
        with self._telling:
            taken = [*self._parts, *self._news.take()], self.failed
            self._parts, self.failed = [], False
        return taken

    def open(self) -> None:
        self._debugger.open()
        self._tell(place_text(self.session))

    def do(self, line: str, wait: bool = True) -> None:
        result = commands.execute(self.session, line)
        if wait:
            self._debugger.wait()
        elif result is None:
            return
        reply = commands.reply(self.session, line, result)
        texts = [f"> {line}", reply.text, _waits_for_a_line(self.session)]
        self._tell("\n".join(filter(None, texts)), reply.ok)

    def _carry_out(self, work: Callable[[], None]) -> None:
        try:
            work()
        except (LoadError, Refused) as error:
            self._tell(str(error), ok=False)
        except Exception:
            self._tell(f"graphdbg failed:\n{traceback.format_exc()}", ok=False)
        finally:
            self._busy.release()

    def _tell(self, text: str, ok: bool = True) -> None:
        with self._telling:
            self._parts.append(text)
            self.failed |= not ok


def place_text(session: Session) -> str:
    place = whereabouts(session.position, session.stop) if session.cursor else ""
    return "\n".join(filter(None, [place, _waits_for_a_line(session)])) or "No run has started."


def _waits_for_a_line(session: Session) -> str:
    is_reading = session.activity == "reading"
    return "The program waits for a line. Execute `input TEXT` to give it." if is_reading else ""
