"""Programs, folders and commands as people really write them."""

import contextlib

import pytest

from driving import do, graphdbg, refusal, run
from graphdbg.cli.opening import open_session, project_settings
from graphdbg.core.debuggee.loading import magics
from graphdbg.core.protocol import Launch

GRAPH = """
graph = StateGraph(State).add_node("a", lambda s: {"n": 2, "odd": 1}).add_edge(START, "a").compile()
"""


@pytest.mark.slow
def test_a_config_may_have_none_for_its_settings(project, engine):
    project.write(GRAPH + 'graph.invoke({}, {"configurable": None})')
    commands = "continue", "rewind 0", "set config.configurable.user = 'a'", "reload", "continue"
    outcome = run(project.file, *commands, flags=["--engine", engine])
    assert (outcome.status, outcome.summary["state"]["n"]) == (0, 2), outcome.out


def test_a_test_that_it_is_not_main_is_no_main_guard(project):
    project.write(GRAPH + 'if __name__ != "__main__":\n    print("served")')
    outcome = run(project.file, flags=["--engine", "native"])
    assert outcome.summary["nodes"] == ["a"], outcome.out


@pytest.mark.parametrize("annotation", ["'dict'", "dict[str, int]"])
def test_a_factory_gets_its_config_however_that_is_annotated(project, annotation):
    project.write(f"def make(cfg: {annotation}):\n    {GRAPH.strip()}\n    return graph")
    outcome = run(f"{project.file}:make", flags=["--engine", "native"])
    assert outcome.summary["nodes"] == ["a"], outcome.out


def test_a_stray_indent_before_a_magic_is_an_error():
    with pytest.raises(IndentationError):
        magics.parse("x = 1\n  !.venv/bin/pip install tides", "cell")


def test_a_project_has_its_settings_by_its_folder_and_from_python(project):
    (project.folder / "pyproject.toml").write_text('[tool.graphdbg]\ndisable = ["unknown-key"]')
    assert project_settings(str(project.folder)) == {"disable": ["unknown-key"]}
    assert project_settings(str(project.folder / ".." / "other.py")) == {}
    debugger = project.debug(GRAPH, {})
    do(debugger, "continue")
    assert debugger.findings == []


@pytest.mark.slow
def test_commands_that_cannot_be_meant_are_refused_and_lose_nothing(project):
    debugger = project.debug(f"class State(State):\n    tags: set\n{GRAPH}", {})
    assert "There is one branch" in refusal(debugger, "compare 0 0")
    do(debugger, "set tags = {'a'}")
    notes = project.folder / "notes.txt"
    notes.write_text("RESTART it on Monday\n└── then rest", "utf-8")
    assert "notes.txt" in refusal(debugger, f"export {notes}")
    assert notes.read_text("utf-8").startswith("RESTART")
    assert "cannot take that" in refusal(debugger, "set tags[0] = [1]")
    assert "Write a namespace" in refusal(debugger, 'store ("users", {["a"]})')
    do(debugger, f'reload "{project.file}"', *[f"export {project.folder / 'graph.txt'}"] * 2)


@pytest.mark.slow
def test_an_empty_folder_keeps_no_recording_from_being_replayed(project):
    do(project.debug(GRAPH, {}), "continue", f"save {project.folder / 'run.graphdbg'}")
    (project.folder / "empty").mkdir()
    outcome = graphdbg("replay", "empty", "run.graphdbg", "--json", cwd=project.folder)
    assert [line["type"] for line in outcome.lines] == ["error", "run", "summary"]
    assert graphdbg("runs", "nope", "--json", cwd=project.folder).lines[0]["type"] == "error"


def test_another_program_is_loaded_before_any_run(project):
    other = project.write(GRAPH.replace('"a"', '"b"')).rename(project.folder / "other.py")
    project.write("import nothing_of_the_kind")
    with contextlib.closing(open_session(Launch(str(project.file), engine="native"))) as session:
        session.wait()
        assert session.problem
        session.reload(str(other))
        session.wait()
        assert (session.launch.target, session.problem) == (str(other), None)


def test_a_method_named_len_does_not_break_a_rule(project):
    source = """
    class Counter:
        def len(self): return 0
    def one(state): return {"notes": ["one"]}
    def two(state): return {"notes": ["two"] * (Counter().len() + len(state["notes"]))}
    class Notes(TypedDict):
        notes: list
    graph = StateGraph(Notes).add_sequence([one, two]).add_edge(START, "one").compile()
    """
    do(debugger := project.debug(source, {}), "continue")
    assert [each.rule for each in debugger.findings] == ["missing-reducer"]
    assert "rule failed" not in debugger.findings[0].message


@pytest.mark.parametrize("place", ["me:hunter2@db/app", "host=db password=hunter2"])
def test_a_database_that_is_not_found_shows_no_password(project, engine, place):
    flags = "--engine", engine, "--checkpoints", place, "--thread", "t"
    outcome = graphdbg("run", project.write(GRAPH), *flags)
    assert "There is no file at that name" in outcome.err
    assert "hunter2" not in outcome.out + outcome.err
