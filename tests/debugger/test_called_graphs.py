"""Graphs that nodes and tools call can be named, broken on, asked about and edited."""

import pytest

from driving import do, refusal
from graphdbg.cli.api import debug

TEAM = """
class Job(TypedDict, total=False):
    text: str
    notes: Annotated[list[str], operator.add]

def specialist(name, node):
    builder = StateGraph(Job).add_node("model", lambda job: {"notes": [name]})
    builder.add_node(node, lambda job: {"text": f"{job['text']} {node}"})
    builder.add_edge(START, "model")
    route = lambda job: node if job["text"] != name else END
    builder.add_conditional_edges("model", route, [node, END])
    return builder.compile(name=name)

TEAM = [specialist("researcher", "search"), specialist("writer", "draft")]

def delegate(state):
    return {"log": [member.invoke({"text": "tea"})["text"] for member in TEAM]}

def improvise(state):
    return {"log": [specialist("critic", "review").invoke({"text": "tea"})["text"]]}

graph = StateGraph(State).add_sequence([delegate, improvise]).add_edge(START, "delegate").compile()
"""


def place(debugger):
    at = debugger.session.position
    return at.here.topology.name, *at.next


def test_a_breakpoint_stops_in_a_graph_that_has_yet_to_be_called(project, engine):
    debugger = project.debug(TEAM, {}, engine)
    assert "has not been called" in do(debugger, "break search").text
    do(debugger, "break writer/model", "break delegate/draft")
    assert "may never stop" in do(debugger, "break improvise/review").text
    assert "no node" in refusal(debugger, "break serach")
    assert "nothing has called its graph" in do(debugger, "why search").text
    stops = [
        ("researcher", "search"),
        ("writer", "model"),
        ("writer", "draft"),
        ("critic", "review"),
    ]
    for stop in stops:
        do(debugger, "continue")
        assert place(debugger) == stop
    do(debugger, "continue")
    for stop in reversed(stops):
        do(debugger, "reverse-continue")
        assert place(debugger) == stop


def test_each_graph_that_a_node_called_is_remembered(project, engine):
    debugger = project.debug(TEAM, {}, engine)
    do(debugger, "continue")
    for name in "search", "delegate/search", "researcher/search", "draft", "review":
        assert do(debugger, f"why {name}").value["outcome"] == "ran"
    assert "could be" in refusal(debugger, "break model")
    # The edit asks the router of the first graph, and not that of the last.
    do(debugger, "rewind 0", "until search", "set text = 'researcher'", "continue")
    assert debugger.state["log"] == ["researcher", "tea draft", "tea review"]
    assert "returned '__end__'" in do(debugger, "why search").text


@pytest.mark.slow
def test_a_saved_run_is_edited_inside_called_graphs(project, engine, tmp_path):
    saved = tmp_path / "run.graphdbg"
    do(project.debug(TEAM, {}, engine), "continue", f"save {saved}")
    with debug(saved) as viewer:
        do(viewer, "rewind 0", "until researcher/search")
        assert place(viewer) == ("researcher", "search")
    with debug(saved, program=f"{project.file}:graph", engine=engine) as debugger:
        do(debugger, "rewind 0", "until critic/model", "set text = 'milk'", "step", "step", "step")
        assert debugger.state["text"] == "milk"
        do(debugger, "branch 0", "rewind 0", "until draft", "set text = 'water'", "continue")
        assert debugger.state["log"] == ["tea search", "water draft", "tea review"]
    with debug(saved, program=f"{project.file}:graph", engine=engine) as debugger:
        do(debugger, "rewind 0", "until review")
        assert "`rerun` and `step`" in refusal(debugger, "set text = 'critic'")
        do(debugger, "rerun", "step", "set text = 'milk'", "step", "step", "continue")
        assert debugger.state["log"][-1].startswith("milk")
