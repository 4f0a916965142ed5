"""The advice that shows above the footer when no reply does: where the user is, and what to do.

Keys and names are in backticks. A narrow terminal shows only the first sentences.
"""

from __future__ import annotations

from graphdbg.core import wording
from graphdbg.core.analysis.approvals import read_approval
from graphdbg.core.analysis.branch_comparison import default_pair
from graphdbg.core.events import Failure
from graphdbg.core.recording.position import Position
from graphdbg.tui.screen_state import ScreenState


def advice(state: ScreenState) -> list[str]:
    at = state.at
    if state.is_reloading or (state.mode == "loading" and not state.awaits_request):
        return [f"Loading {state.program}…"]
    if state.mode == "reading" and state.input_kind == "keys":
        return ["The program has a prompt of its own.", "`i` gives it the terminal."]
    if state.mode == "reading":
        return ["The program is waiting for a line, which is typed in the Console."]
    if state.awaits_request:
        then = "`ctrl+c` stops waiting." if at else "A request that calls a graph stops here."
        return [f"Listening on `{', '.join(state.listening)}`.", then]
    if at is None or state.mode == "damaged":
        return [_before_the_run(state)]
    if state.mode == "running":
        return ["`ctrl+c` pauses.", "The past can be browsed meanwhile, with `N` and `[`."]
    if state.tool_question:
        return [
            f"`{state.tool_question.tool}` waits: the recorded result, or live?",
            "`i` answers.",
        ]
    if at.failure:
        return _failed(state, at, at.failure)
    if state.mode == "interrupted":
        return _interrupted(at)
    if state.mode == "finished":
        return _finished(state, at)
    if state.mode == "past":
        fork = ", and an edit starts a branch" if state.has_program else ""
        return [*_reason(state), f"This is recorded: moving runs nothing{fork}."]
    if not state.has_program:
        return [*_reason(state), "The recording ends here."]
    return [*_reason(state), *_doing(state, at)]


def _before_the_run(state: ScreenState) -> str:
    return {
        "choosing": "The program has several graphs. `i` chooses one.",
        "ready": "The graph needs its input. `i` opens the form.",
        "unloaded": "`o` opens the source in your editor, and `ctrl+r` loads it again.",
        "damaged": state.problem,
    }.get(state.mode, "Starting…")


def _failed(state: ScreenState, at: Position, failure: Failure) -> list[str]:
    if state.test_failed:
        onward = ["`c` goes on with the tests."] * state.script_goes_on
        return ["The test failed, and this is its run.", *onward, "`[` rewinds."]
    if state.script_failed:
        runs = ["`L` lists its runs."] * state.has_other_runs
        return [f"The program ended with {failure.type}, after its last run.", *runs]
    culprit = f" in `{at.task}`" if at.task else ""
    edit = "`2` `e`" if state.is_chat else "`e`"
    fixes = [f"{edit} edits the state, `o` the code, and `R` retries."] * state.has_program
    handed = ["`c` hands it to the script."] * state.script_goes_on
    return [f"{failure.type}{culprit}.", *fixes, *handed]


def _interrupted(at: Position) -> list[str]:
    if not at.questions:
        return [f"`c` runs {wording.plan_text(at.here.unfinished)}."]
    if approval := read_approval(at.questions[0].value):
        return [f"`{approval.requests[0].name}` waits for your decision.", "`i` opens the card."]
    return [f"`{at.task}` asks a question.", "`i` answers it."]


def _finished(state: ScreenState, at: Position) -> list[str]:
    if state.changed_files:
        return ["The code has changed.", "`ctrl+r` loads it, and `c` then runs this again."]
    if state.can_compare:
        a, b = default_pair(state.branches, at.cursor.branch)
        other = state.branch_names[a if b == at.cursor.branch else b]
        spent = [f"This branch: {state.spent.text()}."] if state.spent and any(state.spent) else []
        return [*_reason(state), f"Finished. `d` compares it with {other}.", *spent]
    if state.listening:
        return ["The request has finished.", "`c` follows the next, and `L` lists them."]
    if not (state.own_calls and state.own_calls[-1].kind == "model"):
        return [*_reason(state), "The run has finished. `[` rewinds."]
    keys = "`↑` `enter` in Messages" if state.is_chat else "`0` `enter`"
    return [*_reason(state), f"The run has finished. {keys} shows the last prompt."]


def _reason(state: ScreenState) -> list[str]:
    reason = state.reason.partition("\n")[0].rstrip(".")
    return [f"Stopped: {reason}."] if reason else []


def _doing(state: ScreenState, at: Position) -> list[str]:
    if at.call:
        name = at.call.start.event.name
        doing = f"has its reply from `{name}`" if at.call.end else f"is about to call `{name}`"
        return [f"`{at.task}` {doing}.", "`0` `enter` opens the call."]
    if at.phase == "plan" and state.active_node in state.hidden_hooks:
        return ["About to run middleware.", "The `.` key goes on to the next model or tool call."]
    return {
        "plan": [f"About to run `{wording.plan_text(at.here.unfinished)}`."],
        "task_start": [f"`{at.task}` is starting."],
        "task_end": [f"`{at.task}` has ended.", "What it wrote is merged at the commit."],
    }.get(at.phase, [f"Step {at.step} is committed."])
