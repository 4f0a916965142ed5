"""Findings as users meet them: in runs, forks, `check`, CI and the manual."""

import json
import re
import shutil

import pytest

from driving import PROGRAMS, SAMPLES, do, graphdbg, run
from findings import test_agent_rules, test_routing, test_schema, test_writes
from findings.cases import each
from graphdbg.cli.api import debug
from graphdbg.core.analysis.findings import RULES, check

BUGS = PROGRAMS / "bugs"
LOOP = BUGS / "endless_loop.py"
FAMILIES = test_routing, test_schema, test_writes
NATIVE = ["--engine", "native"]


def rules(found):
    return [finding.rule for finding in found]


def test_the_manual_lists_the_rules():
    manual = (SAMPLES.parent / "docs" / "findings.md").read_text("utf-8")
    rows = re.findall(r"^\| `([a-z-]+)` \| (error|warning|hint) \| (.*?) \|", manual, re.MULTILINE)
    assert rows == [(rule.name, rule.severity, rule.description) for rule in RULES.values()]


def test_every_rule_has_cases():
    bugs = [bug for family in (test_agent_rules, *FAMILIES) for bug in family.BUGS.values()]
    # The tests of stores have that rule's.
    assert {bug.expected.split()[1] for bug in bugs} == {*RULES} - {
        "store-read-now",
        "not-as-it-was",
    }


def test_a_loop_stops_early_and_once_then_fails_as_one_finding(bench):
    debugger = bench.open(LOOP.read_text("utf-8") + "CONFIG = {'recursion_limit': 40}")
    reply = do(debugger, "continue")
    assert (reply.status, reply.phase, reply.step) == ("paused", "plan", 10)
    assert "`knock` → `knock`" in reply.text
    assert "`try_again` reads `answered` (always False), `knocks` (always 0)" in reply.text
    assert do(debugger, "continue").status == "failed"
    (noted,) = debugger.session.recording.findings(0)
    assert (noted.finding.rule, noted.finding.severity) == ("endless-loop", "error")
    assert noted.times > 30


def test_an_edit_ends_the_loop(bench):
    debugger = bench.open(LOOP)
    assert do(debugger, "continue", "set knocks = 3", "continue").status == "finished"


def test_run_reports_polling_and_carries_on(project):
    file = project.write("""
        replies = iter(range(30, -1, -1))
        builder = StateGraph(State).add_node("poll", lambda s: {"n": int(not next(replies))})
        builder.add_edge(START, "poll")
        builder.add_conditional_edges("poll", lambda s: END if s["n"] else "poll")
        graph = builder.compile()
    """)
    outcome = run(file, flags=[*NATIVE, "--fail-on", "warning"])
    assert (outcome.status, outcome.summary["status"]) == (0, "finished")
    assert [(f["rule"], f["severity"]) for f in outcome.summary["findings"]] == [
        ("endless-loop", "hint")
    ]


@pytest.mark.parametrize("change", ["rerun", "set n = 1"])
def test_a_fork_remembers_what_ran_before_it(bench, change):
    debugger = bench.open("""
        builder = build(State, "START a z, START b c d e z", **dict.fromkeys("abcdez", idle))
    """)
    do(debugger, "continue", "rewind 3", change)
    assert debugger.findings == []
    do(debugger, "continue")
    assert rules(debugger.findings) == ["join-runs-twice"]


def test_a_fork_forgets_what_ran_after_it(bench):
    debugger = bench.open("""
        builder = build(State, "START a z, START b c d z", **dict.fromkeys("abcdz", idle))
    """)
    do(debugger, "next", "next", "rewind 0", "goto b", "continue")
    assert (debugger.nodes, debugger.findings) == (["b", "c", "d", "z"], [])


def test_a_join_may_wait_from_one_turn_to_the_next(bench):
    debugger = bench.finish("""
        builder = build(State, "", a=idle, b=idle, other=idle, z=idle).add_edge(["a", "b"], "z")
        builder.add_conditional_edges(START, lambda s: s["text"])
        graph, INPUT = builder.compile(checkpointer=InMemorySaver()), {"text": "a"}
    """)
    do(debugger, "turn {'text': 'other'}", "continue")
    assert [noted.times for noted in debugger.session.recording.findings(0)] == [1]


def test_a_repeated_finding_is_counted(bench):
    debugger = bench.finish("""
        builder = build(State, "", work=lambda n: {"nn": n})
        builder.add_conditional_edges(START, lambda s: [Send("work", n) for n in range(5)])
    """)
    (noted,) = debugger.session.recording.findings(0)
    assert (noted.times, noted.step, noted.finding.nodes) == (5, 1, (("work",),))


def test_a_rule_that_raises_is_reported_and_the_run_goes_on(bench, monkeypatch):
    broken = RULES["endless-loop"]._replace(check_run=lambda context: 1 / 0)
    monkeypatch.setitem(RULES, broken.name, broken)
    debugger = bench.finish("builder = chain(State, a=idle, b=lambda s: {'n': 1})")
    assert (debugger.status, debugger.state["n"]) == ("finished", 1)
    (noted,) = debugger.session.recording.findings(0)
    assert (noted.finding.severity, noted.times) == ("hint", 1)
    assert "ZeroDivisionError" in noted.finding.message


def test_functions_with_no_text_are_still_explained(bench):
    debugger = bench.finish("""
        exec("def a(s): s['n'] = 1; s['items'].append(2)\\ndef b(s): return s")
        builder, INPUT = chain(State, a=a, b=b), {"items": [], "log": [1]}
    """)
    assert rules(debugger.findings) == ["lost-assignment", "mutation-in-place", "duplicated-items"]


def test_another_dict_is_not_taken_for_the_state(bench):
    debugger = bench.finish("builder = chain(State, a=lambda s: {'text': {'m': 1}['n']})")
    assert (debugger.status, debugger.findings) == ("failed", [])


@each({name: source for family in FAMILIES for name, source in family.HEALTHY.items()})
def test_check_is_silent_on_healthy_graphs(bench, case):
    assert check(bench.open(case).session.topology) == []


def test_check_finds_structural_faults_at_any_depth(bench):
    topology = bench.open("""
        inner = build(State, "START a b a", a=idle, b=idle, lost=idle).compile()
        builder = build(State, "START inner pick x", inner=inner, x=idle, y=idle,
            pick=lambda s: Command(goto=["y", "why"]))
    """).session.topology
    assert [(finding.rule, finding.nodes) for finding in check(topology)] == [
        ("unknown-target", (("pick",),)),
        ("goto-beside-edge", (("pick",), ("x",))),
        ("unreachable-node", (("inner", "lost"),)),
        ("endless-loop", (("inner", "a"), ("inner", "b"))),
    ]
    assert rules(check(topology, frozenset(RULES) - {"endless-loop"})) == ["endless-loop"]


def test_check_allows_a_conversation_with_no_end(bench):
    debugger = bench.open("""
        builder = build(State, "START a b a", a=idle, b=lambda s: {"text": interrupt("?")})
    """)
    assert check(debugger.session.topology) == []


def test_check_exits_with_1_unless_the_rule_is_off():
    target = BUGS / "unreachable_node.py"
    outcome = graphdbg("check", target, "--json", *NATIVE)
    assert (outcome.status, outcome.summary["findings"][0]["nodes"]) == (1, ["sign"])
    assert graphdbg("check", target, "--disable", "unreachable-node", *NATIVE).status == 0


@pytest.mark.slow
def test_fail_on_and_the_project_setting(tmp_path):
    target = shutil.copy(BUGS / "undeclared_key_dropped.py", tmp_path)
    flags = [*NATIVE, "--input", json.dumps({"price": 50}), "--fail-on"]
    assert [run(target, flags=[*flags, level]).status for level in ("warning", "error")] == [1, 0]
    (tmp_path / "pyproject.toml").write_text('[tool.graphdbg]\ndisable = ["unknown-key"]\n')
    outcome = run(target, flags=[*flags, "hint"])
    assert (outcome.status, outcome.summary["findings"]) == (0, [])
    misspelt = graphdbg("run", target, "--disable", "unknown-keys")
    assert (misspelt.status, "Did you mean `unknown-key`?" in misspelt.err) == (2, True)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("[a-z]*.py")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_only_the_bug_hunt_has_findings(sample):
    found = [finding["rule"] for finding in run(sample).summary["findings"]]
    assert found == (["unknown-key", "duplicated-items"] if sample.stem == "bug_hunt" else [])


def test_the_bug_hunt_adds_up_once_it_is_fixed(project):
    text = (SAMPLES / "bug_hunt.py").read_text("utf-8")
    project.file.write_text(text, encoding="utf-8")
    with debug(project.file) as debugger:
        do(debugger, "continue")
        assert debugger.state["total"] == 12500
        assert "tidy_address" in do(debugger, "blame lines[4]").text
        fixed = text.replace('"percent_of"', '"percent_off"').replace("**order, ", "")
        project.file.write_text(fixed, encoding="utf-8")
        do(debugger, "rewind 2", "reload", "continue")
        assert (debugger.state["total"], debugger.findings) == (5670, [])
