"""Each reported kind of agent bug is named, with its culprits and its line; look-alikes are not."""

import json
import linecache

import pytest

from driving import PROGRAMS, do
from graphdbg.cli.api import debug
from graphdbg.core.analysis.findings import Inspector
from graphdbg.core.analysis.findings.from_file import review_run
from graphdbg.core.events import RunStarted

BUGS = PROGRAMS / "agent_bugs"
STATEMENTS = {
    "blocking_call_in_async": "time.sleep(",
    "history_resent": "",
    "interrupt_without_checkpointer": "interrupt(",
    "invalid_tool_call": "@tool",
    "memory_lost_between_turns": "",
    "new_input_while_paused": "interrupt(",
    "orphaned_tool_result": "[-3:]",
    "question_changes_on_resume": "interrupt(draft)",
    "repeated_tool_call": "@tool",
    "reply_cut_short": "model.invoke(",
    "reply_stored_as_human": "[reply.content]",
    "retry_repeats_tool": "@tool",
    "structured_output_missing": "with_structured_output",
    "system_message_midway": "The cook's diet",
    "tool_call_never_run": "def should_continue",
    "tool_command_dropped": ".invoke(request",
    "tool_missing_from_node": "model.invoke(",
    "tools_not_bound": "model.bind_tools(TOOLS)",
    "trim_has_no_effect": "trim_messages(",
    "unanswered_tool_call": "tool_calls[0]",
    "value_changes_when_saved": "Counter(state",
}


def each_in(folder):
    cases = json.loads((folder / "manifest.json").read_bytes())
    return pytest.mark.parametrize("case", cases, ids=[case["kind"] for case in cases])


@pytest.fixture
def run(bench, monkeypatch):
    """A script gets a process of its own. A graph with an input is quicker debugged in this one."""

    def run(folder, case):
        file = folder / case["file"]
        if case["input"] is None:
            monkeypatch.setenv("PYTHONPATH", str(BUGS))
            debugger = debug(file, engine=bench.engine)
        else:
            monkeypatch.syspath_prepend(BUGS)
            debugger = debug(bench.load(file).graph, case["input"])
        bench.opened.append(debugger)
        debugger.session.finish()
        debugger.wait()
        for _ in case.get("then", ()):
            do(debugger, "resume 'yes'")
        return debugger

    return run


@each_in(BUGS)
def test_the_cause_is_named(run, engine, case):
    debugger = run(BUGS, case)
    if (engine, case["kind"]) == ("native", "value_changes_when_saved"):
        assert (debugger.state["winner"], debugger.findings) == ("Ola", [])
        return
    (finding,) = [each for each in debugger.findings if each.rule != "repeats-on-resume"]
    assert finding.rule == case["kind"].replace("_", "-")
    assert [name for name in case["names"] if name not in finding.message] == []
    assert STATEMENTS[case["kind"]] in linecache.getline(finding.file or "", finding.line or 0)

    if debugger.status == "failed":
        heading, explanation, *_ = do(debugger, "where").text.splitlines()
        assert heading.startswith("Failed")
        assert finding.message in explanation

    # The file alone gives the same.
    recording, inspector = debugger.session.recording, Inspector(frozenset())
    runs = {start.run for start in recording.since(RunStarted, after=0, until=recording.newest())}
    later = [found for run in sorted(runs) for found, _ in review_run(recording, run, inspector)]
    assert finding in later
    assert {each.rule for each in later} == {each.rule for each in debugger.findings}


@each_in(BUGS / "healthy")
def test_a_look_alike_is_left_in_peace(run, case):
    debugger = run(BUGS / "healthy", case)
    assert (debugger.status, debugger.findings) == ("finished", [])


@pytest.mark.parametrize(("name", "count"), [("", 1), (":graph", 0)])
def test_a_graph_picked_by_name_may_get_its_checkpointer_from_a_parent(name, count):
    target = f"{BUGS / 'interrupt_without_checkpointer.py'}{name}"
    with debug(target, {"pounds": 120}, engine="native") as debugger:
        assert do(debugger, "continue").status == "interrupted"
        assert len(debugger.findings) == count


def test_a_finding_jumps_to_its_cause(run):
    given = {"messages": [("user", "When, and how much?")]}
    debugger = run(BUGS, {"file": "unanswered_tool_call.py", "input": given})
    (noted,) = debugger.session.findings().findings
    assert debugger.session.recording.moment(noted.moment).event.node == "look_up"
