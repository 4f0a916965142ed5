"""The text of the header, and of the advice that shows above the footer when no reply does."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.approvals import read_approval
from graphdbg.core.analysis.branch_comparison import default_pair
from graphdbg.core.recording.position import Position
from graphdbg.renderers.values import line
from graphdbg.tui.rows.calls import totals_text
from graphdbg.tui.screen_state import Mode, ScreenState

_SPINNER = "◐◓◑◒"
_BADGES: dict[Mode, tuple[str, str]] = {
    "loading": ("… LOADING", "muted"),
    "choosing": ("? WHICH GRAPH", "edit"),
    "ready": ("? NEEDS INPUT", "edit"),
    "unloaded": ("✗ NOT LOADED", "bad"),
    "damaged": ("✗ DAMAGED", "bad"),
    "running": ("▶ RUNNING", "warn"),
    "reading": ("? WAITING FOR A LINE", "edit"),
    "paused": ("■ PAUSED", "name"),
    "past": ("◀ IN THE PAST", "type"),
    "interrupted": ("? INTERRUPTED", "edit"),
    "failed": ("✗ FAILED", "bad"),
    "finished": ("✓ FINISHED", "good"),
}


def spinner(seconds: float) -> str:
    return _SPINNER[int(seconds * 6) % len(_SPINNER)]


def header(state: ScreenState, width: int, playing: bool = False) -> Text:
    words, role = ("▶ PLAYING", "warn") if playing else _BADGES[state.mode]
    if state.mode == "loading" and state.listening:
        words, role = "● LISTENING", "good"
    if state.mode == "running" and not playing:
        seconds = state.now - state.running_since
        words = f"{spinner(seconds)} RUNNING {wording.duration_text(seconds)}"
    at, files = state.at, state.changed_files
    changed = Path(files[0]).name if len(files) == 1 else f"{len(files)} files"
    branch = state.branch_names[at.cursor.branch] if at and len(state.branches) > 1 else ""
    aside = state.is_running and state.mode == "past"
    # Each part has a rank. The highest go first when the terminal is narrow.
    left = [
        (0, line((f" {words} ", f"{role}.badge"))),
        (0, line((f"step {at.step if at else 0}", "strong"))),
        (3, line((f"in {state.inside}" if state.inside else "", "name"))),
        (5, _phases(at) if at and at.phase != "end" else line()),
        (2, line((f"{spinner(state.now)} still running" if aside else "", "warn"))),
        (
            7,
            line((f"● {state.reason}" if state.at_breakpoint else "", "bad")),
        ),
        (9, line((f"checkpoint {at.number}" if at and at.number is not None else "", "muted"))),
    ]
    right = [
        (1, line((f"✎ {changed} changed" if files else "", "warn.strong"))),
        (2, line((totals_text(state.totals), "number"))),
        (4, line((f"branch {branch[:27]}{'…' * (len(branch) > 27)}" if branch else "", "edit"))),
        (5, line((f"listening on {state.listening[0]}" if state.listening else "", "good"))),
        (3, line((state.run_name[:32] or state.program, "strong"))),
        (7, line((state.program if state.run_name and state.has_program else "", "muted"))),
        (6, line((state.engine, "muted"))),
        (8, line((state.interpreter, "muted"))),
        (4, line(("" if state.has_program else "recording", "type"))),
    ]
    for rank in range(9, -1, -1):
        # That LangGraph's imports are being stood in for must show, even where its title cannot.
        short = [(4, line(("drop-in", "muted")))] if rank < 6 and "drop-in" in state.engine else []
        start, end = _joined(left, rank), _joined(right + short, rank)
        if (gap := width - start.cell_len - end.cell_len - 1) >= 2:
            break
    return line(start, " " * gap, end)


def _joined(parts: Sequence[tuple[int, Text]], rank: int) -> Text:
    return line("  ").join(text for each, text in parts if each <= rank and text)


def _phases(at: Position) -> Text:
    current = at.phase if at.phase in ("plan", "commit") else "execute"
    names = [
        line((name.upper(), "name.strong") if name == current else (name, "faint"))
        for name in ("plan", "execute", "commit")
    ]
    return line((" › ", "rule")).join(names)


def advice(state: ScreenState) -> str:
    """Where the user is and what they might do, with keys and names in backticks."""
    at = state.at
    if state.mode == "reading" and state.input_kind == "keys":
        return "The program has a prompt of its own. `i` gives it the terminal."
    if state.mode == "reading":
        return "The program is waiting for a line, which is typed in the Console."
    if state.mode == "loading" and state.listening:
        return (
            f"Listening on `{', '.join(state.listening)}`. A request that calls a graph stops here."
        )
    if at is None or state.mode == "damaged":
        return {
            "loading": f"Loading {state.program}…",
            "choosing": "The program has several graphs. `i` chooses one.",
            "ready": "The graph needs its input. `i` opens the form.",
            "unloaded": "`o` opens the source in your editor, and `ctrl+r` loads it again.",
            "damaged": state.problem,
        }.get(state.mode, "Starting…")
    if state.mode == "running":
        return "`ctrl+c` pauses. The past can be browsed meanwhile, with `N` and `[`."
    if state.tool_question:
        return f"`{state.tool_question.tool}` waits: the recorded result, or live? `i` answers."
    if state.test_failed:
        onward = " `c` goes on with the tests." if state.script_goes_on else ""
        return f"The test failed, and this is its run. `[` rewinds.{onward}"
    if at.failure:
        culprit = f" in `{at.task}`" if at.task else ""
        fixes = " `e` edits the state, `o` the code, and `R` retries." if state.has_program else ""
        handed = " `c` hands it to the script." if state.script_goes_on else ""
        return f"{at.failure.type}{culprit}.{fixes}{handed}"
    if state.mode == "past":
        fork = ", and an edit starts a branch" if state.has_program else ""
        return f"{_reason(state)}This is recorded: moving runs nothing{fork}."
    if state.mode == "interrupted":
        waits = f"`c` runs {wording.plan_text(at.here.unfinished)}."
        if at.questions and (approval := read_approval(at.questions[0].value)):
            return f"`{approval.requests[0].name}` waits for your decision. `i` opens the card."
        return f"`{at.task}` asks a question. `i` answers it." if at.questions else waits
    if state.mode == "finished" and state.can_compare:
        a, b = default_pair(state.branches, at.cursor.branch)
        other = state.branch_names[a if b == at.cursor.branch else b]
        spent = f" This branch: {state.spent.text()}." if state.spent and any(state.spent) else ""
        return f"{_reason(state)}Finished. `d` compares it with {other}.{spent}"
    if state.mode == "finished":
        return f"{_reason(state)}The run has finished. `[` rewinds."
    if not state.has_program:
        return f"{_reason(state)}The recording ends here."
    return _reason(state) + _doing(at)


def _reason(state: ScreenState) -> str:
    reason = state.reason.partition("\n")[0].rstrip(".")
    return f"Stopped: {reason}. " if reason else ""


def _doing(at: Position) -> str:
    if at.call:
        name = at.call.start.event.name
        doing = f"has its reply from `{name}`" if at.call.end else f"is about to call `{name}`"
        return f"`{at.task}` {doing}. `0` `enter` opens the call."
    plan = wording.plan_text(at.here.unfinished)
    return {
        "plan": f"About to run `{plan}`.",
        "task_start": f"`{at.task}` is starting.",
        "task_end": f"`{at.task}` has ended. What it wrote is merged at the commit.",
    }.get(at.phase, f"Checkpoint {at.number} is committed.")
