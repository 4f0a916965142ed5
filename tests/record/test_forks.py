"""A recorded run is forked with its own program and settings, once the user agrees."""

import subprocess
import sys

import pytest

from driving import do

pytestmark = pytest.mark.slow

PROGRAM = """
from langgraph.runtime import Runtime

@dataclasses.dataclass
class Shop:
    name: str = "the default"

def greet(state, config, runtime: Runtime[Shop]):
    called("greet")
    user = config["configurable"].get("user", "nobody")
    return {"log": [f"{user} at {runtime.context.name}: {state['n']}{open('mark').read()}"]}

def build():
    builder = StateGraph(State, Shop).add_sequence([("first", mark("first")), greet])
    return builder.add_edge(START, "first").compile(InMemorySaver())
"""
CALLER = """
from concurrent.futures import ThreadPoolExecutor
import app

def request(n):
    config = {"configurable": {"thread_id": n, "user": "ada-" + "lovelace"}}
    app.build().invoke({"n": n}, config, context={"name": "Harrods"})

with ThreadPoolExecutor(1) as pool:
    list(pool.map(request, [1, 2]))
"""


def test_a_fork_finds_its_program_and_asks_for_what_was_not_kept(
    project, recording, listed, opened
):
    project.write(PROGRAM)
    (project.folder / "mark").write_text("!")
    (project.folder / "serve.py").write_text(CALLER)
    subprocess.run([*recording, sys.executable, "serve.py"], cwd=project.folder, check=True)
    run = listed()[1]
    debugger = opened(run)
    do(debugger, "next")

    offer = debugger.do("set n = 5")
    assert (offer.ok, str(project.folder / "serve.py") in offer.text) == (False, True)
    assert not debugger.session.is_connected
    do(debugger, "allow")
    asked = debugger.do("set n = 5")
    assert (asked.ok, "`user` in its config and a context" in asked.text) == (False, True)
    assert not debugger.do("supply config [1]").ok

    do(
        debugger,
        'supply config {"configurable": {"user": "bo"}}',
        'supply context {"name": "Ikea"}',
    )
    do(debugger, "set n = 5", "continue")
    assert debugger.state == {"log": ["first", "bo at Ikea: 5!"], "n": 5}
    assert project.calls == ["first", "greet"] * 2 + ["greet"]
    assert listed()[1] == run

    do(debugger, "run 1", "next")
    assert "`user` in its config and a context" in debugger.do("set n = 5").text


SETTINGS = """
from langchain_core.runnables import RunnableLambda

def greet(state, config):
    return {"log": [config["configurable"].get("user", "nobody")]}

plain = StateGraph(State).add_node(greet).add_edge(START, "greet").compile()
kept = StateGraph(State).add_node(greet).add_edge(START, "greet").compile().with_config(user="cy")

if __name__ == "__main__":
    plain.invoke({}, {"user": "ada"})
    plain.with_config(configurable={"user": "ada"}).invoke({})
    RunnableLambda(lambda _: plain.invoke({})).invoke({}, {"configurable": {"user": "ada"}})
    kept.invoke({}, {"user": "ada"})
    kept.invoke({})
"""


def test_a_fork_asks_for_config_however_it_was_given(project, recording, listed, opened):
    subprocess.run([*recording, sys.executable, project.write(SETTINGS)], check=True)
    debugger = opened(listed()[0])
    do(debugger, "allow")
    for run in 1, 2, 3, 4:
        do(debugger, f"run {run}")
        assert "`user` in its config" in debugger.do("rerun").text
    do(debugger, "run 5", "rerun", "continue")
    assert debugger.state == {"log": ["cy"]}
