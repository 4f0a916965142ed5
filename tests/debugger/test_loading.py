"""Finding the graph in a project, and saying what is wrong when that fails."""

import json
import subprocess
import sys

import pytest

from debugger.graphs import LINE, NESTED
from driving import GRAPHDBG, SAMPLES, do, graphdbg, run
from graphdbg.cli.api import debug
from graphdbg.core.errors import LoadError

BUILD = 'StateGraph(State).add_node("a", mark("a")).add_edge(START, "a")'
SHAPES = {
    "outermost": NESTED.replace('"z"', '"last"').replace("graph =", "agent =") + "graph = 5",
    "builder around a compiled subgraph": f"""
inner = {BUILD}
outer = StateGraph(State).add_node("sub", inner.compile()).add_edge(START, "sub")
""",
    "two names": f"app = graph = {BUILD}.compile()",
    "async factory": f"async def make():\n    return {BUILD}.compile()",
    "factory of a builder": f"def make(config):\n    config['configurable']\n    return {BUILD}",
    "context manager": f"""
import contextlib
@contextlib.contextmanager
def opened():
    yield {BUILD}.compile()
    called("closed")
""",
    "cached factory": f"import functools\n@functools.cache\ndef get():\n    return {BUILD}",
    "factory around a subgraph's": f"""
def part():
    return {BUILD}.compile()
def whole():
    return StateGraph(State).add_node("sub", part()).add_edge(START, "sub").compile()
def main():
    called("main")
    return StateGraph(State).compile().invoke({{}})
""",
    "in a class": f"""
class Agent:
    def __init__(self):
        self.graph = {BUILD}.compile()
if __name__ == "__main__":
    Agent().graph.invoke({{"log": ["the script's"]}})
    called("after")
""",
    "held by an object": f"class Bot: pass\nbot = Bot()\nbot.graph = {BUILD}.compile()",
    "unguarded and stubborn": f"""
graph = {BUILD}.compile()
while True:
    try:
        graph.invoke({{"log": ["the script's"]}})
    except BaseException:
        called("caught")
""",
    "called from threads at import": f"""
graph = {BUILD}.compile()
threads = [threading.Thread(target=graph.invoke, args=({{}},)) for _ in range(4)]
for action in threading.Thread.start, threading.Thread.join:
    list(map(action, threads))
""",
    "connection made at import": """
import sqlite3
db = sqlite3.connect(":memory:")
a = lambda s: called("a") or {"log": list(db.execute("select 'a'").fetchone())}
graph = StateGraph(State).add_node("a", a).add_edge(START, "a").compile()
""",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_graph_is_found_and_loading_runs_no_node(project, shape):
    debugger = project.debug(SHAPES[shape], {"n": 1})
    assert project.calls == []
    assert do(debugger, "continue").status == "finished"
    assert debugger.state["log"][0] == "a"
    assert set(project.calls) <= {"a", "double", "describe", "last"}
    assert ("sub" in debugger.nodes) == ("sub" in SHAPES[shape])


@pytest.mark.slow
def test_several_graphs_are_listed_and_one_can_be_named(project):
    app = project.write(f"first = {BUILD}.compile()\n{LINE}")
    outcome = run(app, flags=["--engine", "native"])
    assert outcome.status == 2
    assert f"{app}:first" in outcome.err
    assert f"{app}:graph" in outcome.err
    with debug(f"{app}:graph", engine="native") as debugger:
        do(debugger, "next", "reload", "continue")
        assert debugger.nodes == ["a", "b", "c"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_project_and_input_files_read_the_same_however_saved(project, encoding):
    package = project.folder / "lib" / "src" / "shop"
    package.mkdir(parents=True)
    (package / "words.py").write_text("import os\nPLACE = os.environ['PLACE']\n")
    project.write("from .words import PLACE\n" + LINE.replace("mark(name)", "mark(PLACE)"))
    project.file.rename(package / "flow.py")
    (project.folder / ".env").write_text("PLACE=港\r\n", encoding="utf-8-sig")
    settings = {
        "dependencies": ["./lib", "langchain"],
        "graphs": {"店": "shop.flow:graph"},
        "env": ".env",
    }
    for name, content in {"langgraph.json": settings, "in.json": {"log": ["é"]}}.items():
        text = json.dumps(content, indent=2, ensure_ascii=False)
        (project.folder / name).write_text(text, encoding=encoding, newline="\r\n")
    outcome = graphdbg(
        "run", "--json", "--engine", "native", "--input", "@in.json", cwd=project.folder
    )
    assert outcome.summary["state"] == {"log": ["é", "港", "港", "港"]}


@pytest.mark.parametrize("name", ["我的 图.py", "json.py", "1-a.b.py"])
def test_any_file_name_loads_as_a_real_module(project, name):
    source = "@dataclasses.dataclass\nclass Late:\n    n: 'int'\n" + LINE.replace(
        "(State)", "(Late)"
    )
    app = project.write(source).rename(project.folder / name)
    with debug(app, {"n": 1}, engine="native") as debugger:
        assert do(debugger, "set n = 2", "continue").status == "finished"


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("def broken(:", [], ["SyntaxError", "app.py", "def broken(:"]),
        ("import no_such_thing", [], ["Install `no_such_thing`", "import no_such_thing"]),
        ("import pydantic.gone", [], ["`pydantic` is installed without `pydantic.gone`"]),
        ("x = 1", [], ["has no graph"]),
        ("sys.exit('need a key')", [], ["need a key"]),
        ("os._exit(3)", [], ["exited with status 3"]),
        ("builder = StateGraph(State).add_edge(START, 'ghost')", [], ["ghost"]),
        ("from langgraph.func import entrypoint", [], ["nstall LangGraph"]),
        (LINE, ["--input", "{'n': 1}"], ["--input is not valid JSON", "column 2"]),
        (LINE, ["--input", "order.json"], ["--input @order.json"]),
        (LINE, ["--input", "@missing.json"], ["Cannot read missing.json"]),
        (LINE, ["--input", "[" * 100_000], ["nested too deeply"]),
        (LINE, ["--input", '{"logg": []}'], ["`logg`", "Did you mean `log`?"]),
        (LINE, ["--input", '{"n": "many"}'], ["`n`", "valid integer"]),
        (LINE, ["--input", "[1]"], ["must be a JSON object"]),
        (LINE, ["--config", "[1]"], ["--config must be"]),
        (LINE, ["-b", "bb"], ["no node `bb`"]),
        (LINE, ["--disable", "nonsense"], ["no rule `nonsense`"]),
        (LINE, ["--record", "app.py"], ["left as it is"]),
        (LINE, ["--record", "no/where.graphdbg"], ["no folder"]),
    ],
    ids=lambda value: str(value)[:30] if value is not LINE else "",
)
def test_bad_input_names_its_cause(project, source, flags, words):
    app = project.write(source)
    outcome = run(app, flags=["--engine", "native", *flags], cwd=project.folder)
    assert (outcome.status, outcome.summary["status"] != "finished") == (2, True)
    assert all(word in outcome.err for word in words), outcome.err
    assert not any(file in outcome.err for file in ("core/debug", "functools.py", "ast.py"))
    assert app.read_text("utf-8").endswith(source)


def test_a_file_that_hides_a_package_is_named(project):
    (project.folder / "openai.py").write_text("")
    outcome = run(project.write("import openai.types"), flags=["--engine", "native"])
    assert "openai.py hides the package `openai`" in outcome.err


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("ap.py", "Did you mean"),
        ("app.py:grahp", "Did you mean `graph`?"),
        ("app.py:State", "not a graph"),
        ("app.py:mark", "needs `name`"),
        (".", "is a folder"),
    ],
)
def test_a_bad_target_names_its_cause(project, monkeypatch, target, words):
    project.write(LINE)
    monkeypatch.chdir(project.folder)
    with pytest.raises(LoadError) as refusal:
        debug(target, engine="native")
    assert words in str(refusal.value)


def test_without_a_terminal_the_screen_points_to_run(project):
    outcome = graphdbg(project.write(LINE))
    assert outcome.status == 2
    assert "graphdbg run" in outcome.err


def test_help_and_version():
    assert "examples:" in graphdbg("--help").out
    assert subprocess.check_output([*GRAPHDBG, "--version"], text=True).startswith("graphdbg 0.")


@pytest.mark.slow
@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("[a-z]*.py")), ids=lambda path: path.stem)
def test_a_sample_prints_the_same_under_the_debugger(sample):
    assert sample.stem in graphdbg("demo", "list").out
    plain = subprocess.run(
        [sys.executable, sample],
        capture_output=True,
        text=True,
        check=True,
        stdin=subprocess.DEVNULL,
    )
    outcome = run(sample)
    assert (outcome.status, outcome.summary["status"]) == (0, "finished")
    assert sorted(outcome.err.splitlines()) == sorted(plain.stdout.splitlines())
    serious = [each for each in outcome.summary["findings"] if each["severity"] != "hint"]
    assert bool(serious) == (sample.stem == "bug_hunt")
