"""Calls are replayed in a new process: after `reload`, and from a saved file."""

import pytest

from driving import do, graphdbg, run
from graphdbg.cli.api import debug
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import ReplayChoices

SHOP = """
from langchain.agents import create_agent

RATE = {"rope": 3}

@tool
def reserve(item: str):
    "Hold an item."
    called("reserve")
    return "held"

@tool
def price(item: str):
    "Give a price."
    called("price")
    return RATE["rope"]

def charge(pounds):
    called("charge")
    return pounds

PAY = {"card": charge}
helper = create_agent(gpt, [reserve], system_prompt="Be brief.")

def buy(state):
    said = helper.invoke({"messages": [("user", "reserve it")]})["messages"][-1].text
    return {"log": [said], "n": PAY["card"](price.invoke({"item": "rope"}))}

def thank(state):
    return {"log": [gpt.invoke("Thank them").content]}

graph = line(buy, thank)
"""


@pytest.mark.slow
def test_only_what_was_edited_runs_after_a_reload_or_from_a_file(agent, provider, project):
    debugger = agent(SHOP, tools=["app:charge"])
    do(debugger, "continue")

    def edit(old, new):
        project.file.write_text(project.file.read_text().replace(old, new))
        return do(debugger, "rewind 0", "reload", "continue")

    edit("Thank them", "Thank them warmly")
    assert (provider.requests, project.calls) == (4, ["reserve", "price", "charge"])

    stop = edit('"rope": 3', '"rope": 4')
    assert (provider.requests, project.calls[3:]) == (4, ["price", "charge"])
    assert debugger.state["n"] == 4
    assert "the effects of `reserve`" in stop.text
    assert "live: its code changed" in do(debugger, "calls").text

    saved = project.folder / "shop.graphdbg"
    do(debugger, f"save {saved}")
    (project.folder / "pyproject.toml").write_text(
        '[tool.graphdbg]\nlive = ["price"]\ntools = ["app:charge"]'
    )
    summary = run(saved, "rewind 0", "replay", "c", flags=["--program", project.file]).summary
    assert (summary["state"], provider.requests) == (debugger.state, 4)
    assert project.calls[5:] == ["price"]
    assert (summary["calls"]["live"], summary["calls"]["replayed"]) == (1, 5)


def test_a_tool_that_is_not_there_is_refused(project):
    project.write("graph = StateGraph(State).add_node('a', mark('a')).set_entry_point('a')")
    assert "MODULE:FUNCTION" in graphdbg("run", project.file, "--tool", "pay").err
    with pytest.raises(LoadError, match="Did you mean `mark`"):
        debug(project.file, {}, engine="native", tools=["app:marks"])
    assert project.calls == []


@pytest.mark.slow
def test_the_runtimes_own_tools_are_followed_without_langchain(tmp_path):
    (tmp_path / "sums.py").write_text("""
import sys
sys.modules["langchain_core"] = None
from graphdbg.core import END, START, MessagesState, StateGraph, ToolNode

def add(a: int, b: int):
    print("adding")
    return a + b

def ask(state):
    call = {"name": "add", "args": {"a": 2, "b": 3}, "id": "one"}
    return {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}

builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode([add]))
graph = builder.add_edge(START, "ask").add_edge("ask", "tools").add_edge("tools", END).compile()
""")
    commands = "continue", "rewind 0", "reload", "continue", "request 2 a = 7", "continue"
    outcome = run(tmp_path / "sums.py", *commands, flags=["--input", '{"messages": []}'])
    assert outcome.err.count("adding") == 2
    assert outcome.summary["state"]["messages"][-1]["content"] == "10"


CART = """
CART = []

def add(item):
    called("add")
    CART.append(item)

def count(why):
    called("count")
    if os.path.exists(os.path.dirname(__file__) + "/crash"):
        os._exit(3)
    return len(CART)

def shop(state):
    add("rope")
    return {"n": count(state["n"])}

graph = StateGraph(State).add_node(shop).add_edge(START, "shop").add_edge("shop", END).compile()
"""
CART_TOOLS = ["app:add", "app:count"]


def test_a_cart_that_a_new_process_lacks_is_asked_about(project):
    debugger = project.debug(CART, {"n": 1}, tools=CART_TOOLS)
    session = debugger.session
    session.choose_replay(ReplayChoices(recorded=frozenset({"add"}), asks=True))
    do(debugger, "continue", "rewind 0", "reload", "set n = 2", "continue")

    question = session.tool_question
    assert (question.topic, question.tool, question.missing) == ("missing", "count", ("add",))
    assert project.calls == ["add", "count"]
    assert "effects of `add` may be missing" in do(debugger, "continue").text
    do(debugger, "live add", "rewind 0", "replay", "set n = 3", "continue")
    assert debugger.state["n"] == 1


@pytest.mark.slow
def test_a_call_before_a_kill_or_a_crash_is_not_made_again(project):
    (project.folder / "crash").touch()
    debugger = project.debug(CART, {"n": 1}, tools=CART_TOOLS)
    assert do(debugger, "continue").status == "failed"
    (project.folder / "crash").unlink()
    do(debugger, "break call count", "retry", "kill", "delete 1", "continue")
    assert (debugger.status, project.calls) == ("finished", ["add", "count", "count"])


def test_a_script_that_runs_asyncio_is_no_part_of_a_tool_that_uses_it(project):
    source = """
    async def pay():
        await asyncio.sleep(0)
        called("pay")

    async def buy(state):
        await pay()
        return {"log": ["Thanks"]}

    graph = StateGraph(State).add_node(buy).add_edge(START, "buy").compile()
    asyncio.run(graph.ainvoke({}))
    """
    debugger = project.debug(source, tools=["app:pay"])
    do(debugger, "continue")
    project.file.write_text(project.file.read_text().replace("Thanks", "Cheers"))
    do(debugger, "rewind 0", "reload", "continue")
    assert (debugger.state["log"], project.calls) == (["Cheers"], ["pay"])
