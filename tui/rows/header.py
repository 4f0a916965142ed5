"""The text of the header: where the run stands, what it has spent, and what runs it."""

from __future__ import annotations

from pathlib import Path

from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.calls import CallTotals, money_text
from graphdbg.renderers.graph.glyphs import SPINNER
from graphdbg.renderers.graph.shapes import shorten
from graphdbg.renderers.values import line
from graphdbg.tui.rows.calls import count_text
from graphdbg.tui.screen_state import Mode, ScreenState

_GAP = "  "
_BADGES: dict[Mode, tuple[str, str]] = {
    "loading": ("… LOADING", "muted"),
    "choosing": ("? WHICH GRAPH", "edit"),
    "ready": ("? NEEDS INPUT", "edit"),
    "unloaded": ("✗ NOT LOADED", "bad"),
    "damaged": ("✗ DAMAGED", "bad"),
    "reading": ("? WAITING FOR A LINE", "edit"),
    "paused": ("■ PAUSED", "name"),
    "past": ("◀ IN THE PAST", "type"),
    "interrupted": ("? INTERRUPTED", "edit"),
    "failed": ("✗ FAILED", "bad"),
    "finished": ("✓ FINISHED", "good"),
}

_Part = dict[int, Text]
"""Its forms by rank, longest first. Room is given out from the lowest rank up."""


def spinner(seconds: float) -> str:
    return SPINNER[int(seconds * 6) % len(SPINNER)]


def header(state: ScreenState, width: int, playing: bool = False) -> Text:
    words, role = ("▶ PLAYING", "warn") if playing else _badge(state)
    left = [{0: line((f" {words} ", f"{role}.badge"))}, *_place(state)]
    right = [*_changes(state), *_program(state)]
    parts = [*left, *right]
    shown, spare = [line()] * len(parts), width - 1 + len(_GAP)
    forms = [(rank, n, text) for n, part in enumerate(parts) for rank, text in part.items() if text]
    for rank, n, text in sorted(forms, key=lambda form: form[:2]):
        needed = text.cell_len - (shown[n].cell_len or -len(_GAP))
        if needed <= spare or not rank:
            shown[n], spare = text, spare - needed
    start, end = (
        line(_GAP).join(filter(None, s)) for s in (shown[: len(left)], shown[len(left) :])
    )
    return line(start, " " * (width - 1 - start.cell_len - end.cell_len), end)


def _part(role: str, forms: dict[int, str]) -> _Part:
    return {rank: line((words, role)) for rank, words in forms.items()}


def _badge(state: ScreenState) -> tuple[str, str]:
    if state.is_reloading:
        return _BADGES["loading"]
    if state.awaits_request:
        return "● LISTENING", "good"
    if state.mode == "running":
        seconds = state.now - state.running_since
        return f"{spinner(seconds)} RUNNING {wording.duration_text(seconds)}", "warn"
    if state.mode == "failed" and state.script_failed:
        return "✗ EXITED", "bad"
    return ("✗ TEST FAILED", "bad") if state.test_failed else _BADGES[state.mode]


def _place(state: ScreenState) -> list[_Part]:
    if (at := state.at) is None or state.script_failed or state.awaits_request:
        return []
    current = at.phase if at.phase in ("plan", "commit") else "execute"
    phases = {name: line((name, "faint")) for name in ("plan", "execute", "commit")}
    phases[current] = line((current.upper(), "name.strong"))
    in_order = line((" › ", "rule")).join(phases.values())
    is_aside = state.is_running and state.mode == "past"
    return [
        _part("strong", {0: f"step {at.step}"}),
        _part("name", {2: state.inside and f"in {state.inside}"}),
        {} if at.phase == "end" else {6: in_order, 4: phases[current]},
        _part("warn", {2: f"{spinner(state.now)} still running" * is_aside}),
        _part("bad", {6: f"● {state.reason}" * state.at_breakpoint}),
    ]


def _changes(state: ScreenState) -> list[_Part]:
    files, at = state.changed_files, state.at
    changed = Path(files[0]).name if len(files) == 1 else f"{len(files)} files"
    branch = state.branch_names[at.cursor.branch] if at and len(state.branches) > 1 else ""
    return [
        _part("warn.strong", {1: f"✎ {changed} changed" * bool(files)}),
        _part("number", {} if state.script_failed else _spending(state.totals)),
        _part("edit", {6: branch and f"branch {branch[:27]}{'…' * (len(branch) > 27)}"}),
    ]


def _spending(totals: CallTotals) -> dict[int, str]:
    tokens = totals.tokens_in + totals.tokens_out
    facts = [f"{count_text(tokens)} tokens"] if tokens else []
    facts += [totals.cost_text] if totals.cost != 0 else []
    saved = [f"{money_text(totals.saved)} saved"] if totals.saved else []
    return {7: " · ".join(facts + saved), 5: " · ".join(facts), 2: "".join(facts[-1:])}


def _program(state: ScreenState) -> list[_Part]:
    run_name = "" if state.script_failed else state.run_name
    python = state.interpreter
    return [
        _part("good", {7: "".join(f"listening on {each}" for each in state.listening[:1])}),
        _part("strong", {2: shorten(run_name, 32) or state.program}),
        _part("muted", {8: state.program * bool(run_name and state.has_program)}),
        # That LangGraph's imports are being stood in for must show, even where its title cannot.
        _part("muted", {7: state.engine, 4: "drop-in" * ("drop-in" in state.engine)}),
        _part("muted", {8: python, 3: python.replace("Python ", "py")}),
        _part("type", {4: "recording" * (not state.has_program)}),
    ]
