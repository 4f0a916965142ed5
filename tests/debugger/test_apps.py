"""Programs in the shapes that people write give the results of a plain run."""

import json

import pytest

from driving import PROGRAMS, graphdbg, run, slow

APPS = json.loads((PROGRAMS / "apps" / "manifest.json").read_bytes())
NEED_LANGGRAPH = {"create_agent_fake", "functional_api"}
each_app = pytest.mark.parametrize("app", [*APPS[:3], *slow(*APPS[3:])], ids=lambda a: a["name"])


@pytest.mark.slow
@each_app
def test_app_gives_its_plain_result(app, engine):
    if engine == "native" and app["name"] in NEED_LANGGRAPH:
        pytest.skip("the drop-in refuses what this program imports")
    flags = ["--engine", engine]
    for key in "input", "context":
        flags += [f"--{key}", json.dumps(app[key])] if app[key] else []
    folder = PROGRAMS / "apps" / app["name"]
    outcome = run(app["target"], flags=flags, cwd=folder, stdin=app["stdin"] or "")
    assert outcome.status == 0, outcome.err
    summary = outcome.summary
    assert (summary["status"], summary["engine"]) == ("finished", engine)
    assert {key: summary["state"][key] for key in app["expect"]} == app["expect"]
    assert sorted(summary["nodes"]) == app["nodes"]
    assert [each for each in summary["findings"] if each["severity"] != "hint"] == []


@each_app
def test_export_finds_the_graph(app, tmp_path):
    engine = "langgraph" if app["name"] in NEED_LANGGRAPH else "native"
    drawing = tmp_path / "graph.mmd"
    folder = PROGRAMS / "apps" / app["name"]
    outcome = graphdbg("export", app["target"], "-o", drawing, "--engine", engine, cwd=folder)
    assert outcome.status == 0, outcome.err
    assert all(node in drawing.read_text("utf-8") for node in app["nodes"])
