"""Whole programs, each in a fresh interpreter: imports, aliases, samples and the guide."""

import doctest
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "runtime.md"
WITHOUT_LANGCHAIN = "import sys; sys.modules['langchain_core'] = None\n"
ALIASED = "from graphdbg.core.engines.aliases import install_aliases; install_aliases()\n"
CHAT = """
from typing import Annotated, TypedDict
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import RemoveMessage, add_messages
State = TypedDict("State", {"messages": Annotated[list, add_messages]})
builder = StateGraph(State).add_edge(START, "reply")
builder.add_node("reply", lambda s: {"messages": [
    RemoveMessage(s["messages"][0].id), {"role": "assistant", "content": "yes"}]})
with SqliteSaver.from_conn_string(":memory:") as saver:
    graph, thread = builder.compile(saver), {"configurable": {"thread_id": 1}}
    graph.invoke({"messages": [("system", "be brief"), ("user", "ready?")]}, thread)
    messages = graph.get_state(thread).values["messages"]
print(*((m.type, m.content) for m in messages), type(messages[0]).__module__.split(".")[0])
"""


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_plain_run_loads_no_heavy_library():
    loaded = python(
        "import sys\n"
        "from graphdbg.core.dropin import *\n"
        "graph = StateGraph(dict).add_node(len).add_edge(START, 'len').compile(InMemorySaver())\n"
        "graph.invoke({}, {'configurable': {'thread_id': 1}})\n"
        "print(*sys.modules)"
    ).split()
    assert not {"asyncio", "langchain_core", "pydantic", "sqlite3", "textual"} & set(loaded)


@pytest.mark.parametrize(
    ("setup", "home"), [("", "langchain_core"), (WITHOUT_LANGCHAIN, "graphdbg")]
)
def test_a_langgraph_program_runs_on_the_aliases(setup, home):
    assert python(setup + ALIASED + CHAT) == f"('human', 'ready?') ('ai', 'yes') {home}\n"


def test_a_graph_joins_a_chain_although_langchain_is_imported_after_it():
    assert (
        python(
            "from graphdbg.core.dropin import *\n"
            "graph = StateGraph(dict).add_node(len).add_edge(START, 'len').compile()\n"
            "from langchain_core.runnables import RunnableLambda\n"
            "print((RunnableLambda(dict) | graph).invoke({'a': 1}))"
        )
        == "1\n"
    )


def test_every_alias_resolves_and_any_other_name_is_refused():
    refusals = python(
        WITHOUT_LANGCHAIN
        + ALIASED
        + """
from graphdbg.core.engines.aliases import _MODULES
for module in _MODULES:
    exec(f"from {module} import *")
for line in "import langgraph.func", "from langgraph.graph import MessageGraph":
    try:
        exec(line)
    except ImportError as error:
        print(error)
"""
    ).splitlines()
    assert [line.split("`")[1] for line in refusals] == [
        "langgraph.func",
        "langgraph.graph.MessageGraph",
    ]
    assert all("Install LangGraph" in line for line in refusals)


@pytest.mark.parametrize(
    ("sample", "last_line"),
    [
        ("triage", "Your refund is on its way."),
        ("research", "archive: unavailable"),
        ("react_agent", "Lisbon is 15 degrees warmer than Oslo."),
    ],
)
def test_samples_run_with_nothing_else_installed(sample, last_line):
    run = f"import runpy; runpy.run_module('graphdbg.sample_graphs.{sample}', run_name='__main__')"
    assert python(WITHOUT_LANGCHAIN + run).splitlines()[-1] == last_line


def test_the_guides_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = GUIDE.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(
        text, {"__name__": __name__}, "guide", str(GUIDE), 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted > 30
    assert not failed
