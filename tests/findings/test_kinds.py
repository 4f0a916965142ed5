"""Each reported kind of bug gives one finding that names the culprits; each trap is avoided."""

import json
import linecache
import re

import pytest

from driving import PROGRAMS, do
from graphdbg.core.events import TaskStarted

BUGS = PROGRAMS / "bugs"
NAMES = {bug["kind"]: bug["names"] for bug in json.loads((BUGS / "manifest.json").read_bytes())}
TRAPS = {
    "update_state_appends",
    "subgraph_time_travel",
    "stale_resume_value",
    "drawing_omits_edges",
}
EXPLAINED = {
    "assignment_not_returned": ("lost-assignment", "warning", 'state["watered"] = True'),
    "bad_value_fails_later": ("invalid-value", "error", 'return {"seats_left"'),
    "command_plus_static_edge": ("goto-beside-edge", "warning", "return Command("),
    "endless_loop": ("endless-loop", "hint", "def try_again"),
    "field_never_set": ("unset-field", "error", 'state["copies"]'),
    "interrupt_swallowed": ("swallowed-interrupt", "error", "except Exception"),
    "join_never_fires": ("join-never-fires", "warning", "def print_receipt"),
    "join_runs_twice": ("join-runs-twice", "warning", "def serve"),
    "missing_reducer_overwrites": ("missing-reducer", "hint", '["atlas"]'),
    "mutating_reducer": ("mutating-reducer", "warning", "seen.extend(new)"),
    "mutation_in_place": ("mutation-in-place", "warning", "everyone.append"),
    "node_returns_non_dict": ("not-an-update", "error", 'return "take_bus"'),
    "parallel_subgraphs_conflict": ("write-conflict", "error", ""),
    "parallel_write_conflict": ("write-conflict", "error", "* 4}"),
    "reducer_default_ignored": ("ignored-default", "warning", "lives: Annotated"),
    "reducer_not_cleared": ("not-cleared", "hint", '{"dirty": []}'),
    "route_not_in_map": ("route-not-in-map", "error", "else END"),
    "route_to_unknown_node": ("unknown-target", "error", '"send_plummer"'),
    "side_effect_repeated_on_resume": ("repeats-on-resume", "hint", "DEPOSITS.append"),
    "subgraph_duplicates_list": ("duplicated-items", "warning", ""),
    "type_hint_hides_field": ("hidden-field", "error", 'state["weight"]'),
    "undeclared_key_dropped": ("unknown-key", "warning", '{"discount": 10}'),
    "unreachable_node": ("unreachable-node", "warning", "def sign"),
    "unserialisable_state": ("unsaveable-value", "error", "Telescope()"),
    "whole_state_duplicates_list": ("duplicated-items", "warning", "return state"),
}


@pytest.mark.parametrize("kind", sorted(NAMES.keys() - TRAPS))
def test_one_finding_explains_the_bug(bench, kind):
    rule, severity, statement = EXPLAINED[kind]
    (finding,) = bench.finish(BUGS / f"{kind}.py").findings
    assert (finding.rule, finding.severity) == (rule, severity)
    assert [name for name in NAMES[kind] if f"`{name}`" not in finding.message] == []
    assert statement in linecache.getline(finding.file or "", finding.line or 0)


def test_set_replaces_a_field_that_has_a_reducer(bench):
    debugger = bench.open(BUGS / "update_state_appends.py")
    do(debugger, "continue", "set toppings = ['basil']", "continue")
    assert debugger.state == {"toppings": ["basil"], "baked": "basil"}
    assert debugger.findings == []


def test_a_rerun_inside_a_subgraph_starts_there(bench):
    debugger = bench.open(BUGS / "subgraph_time_travel.py")
    do(debugger, "continue", "resume 'matt'", "break finishing/varnish", "reverse-continue")
    do(debugger, "rerun", "continue", "resume 'gloss'")
    assert debugger.state == {"wood": "ash", "smooth": True, "coat": "gloss"}
    history = debugger.session.recording
    starts = history.since(TaskStarted, after=0, until=history.newest())
    assert [start.event.node for start in starts].count("sand") == 1
    assert debugger.findings == []


def test_a_question_can_be_answered_differently(bench):
    debugger = bench.open(BUGS / "stale_resume_value.py")
    do(debugger, "continue", "resume 'window'", "rewind 0", "rerun", "continue", "resume 'aisle'")
    assert debugger.state["seat"] == "aisle"
    assert debugger.findings == []


def test_the_drawing_has_the_routes_that_no_map_declares(bench, tmp_path):
    debugger = bench.finish(BUGS / "drawing_omits_edges.py")
    do(debugger, f"export {tmp_path / 'soup.mmd'}")
    drawing = (tmp_path / "soup.mmd").read_text("utf-8")
    names = dict(re.findall(r'^ +(n\d+)\W+"(\w+)', drawing, re.MULTILINE))
    edges = re.findall(r"^ +(n\d+) -\S+ (n\d+)$", drawing, re.MULTILINE)
    assert {f"{names[source]} {names[target]}" for source, target in edges} == {
        "START taste",
        "taste season",
        "taste ladle",
        "season taste",
        "ladle END",
    }
    assert debugger.findings == []
