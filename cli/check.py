"""`graphdbg check`: the structural findings of every graph that a target has."""

from __future__ import annotations

from typing import Any

from graphdbg.cli.api import Debugger
from graphdbg.cli.headless import REFUSED, emit, say
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError


def check(session: Session, as_json: bool) -> int:
    """Returns the exit status. A graph that does not load keeps no other from being checked."""
    debugger = Debugger(session)
    debugger.wait()
    names = session.choices if session.activity == "choosing" else ()
    findings: list[dict[str, Any]] = []
    errors: dict[str, str] = {}
    for name in names or [""]:
        try:
            _load(debugger, name)
        except LoadError as error:
            if not names:
                raise
            errors[name] = str(error)
            say(f"graphdbg: {name}: {error}", error=True)
            continue
        found = session.check()
        findings += [each | ({"graph": name} if names else {}) for each in found.to_json()]
        if not as_json:
            say(f"{name}: {found.describe()}" if names else found.describe())
    if as_json:
        several = {"graphs": list(names), "errors": errors} if names else {}
        emit({"type": "summary", "findings": findings, **several})
    return REFUSED if errors else int(bool(findings))


def _load(debugger: Debugger, name: str) -> None:
    """Each graph gets a process of its own, as it does when it is debugged."""
    session = debugger.session
    if name:
        if session.activity != "choosing":
            session.load()
            debugger.wait()
        session.choose(name)
    debugger.load()
