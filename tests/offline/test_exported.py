"""`export run`, and a task's exported test."""

import contextlib
import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

from driving import do, refusal
from graphdbg.cli.api import debug
from graphdbg.core.debug.testing import replay
from graphdbg.core.recording.reader import Recording, end_of
from graphdbg.core.recording.runs import copy_run, run_spans
from graphdbg.core.recording.trails import trail_at

pytestmark = pytest.mark.slow

SHOP = """
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from langchain_openai import ChatOpenAI

gpt = ChatOpenAI(model="gpt-4o-mini")

class Manual(BaseRetriever):
    def _get_relevant_documents(self, query):
        called("search")
        return [Document("Rope is sold by the metre.")]

@tool
def reserve(item: str):
    "Hold an item."
    called("reserve")
    return "held"

@tool
def price(item: str):
    "Give a price."
    called("price")
    return 3

staff = [create_agent(gpt, [reserve, price], system_prompt="You sell rope.\\nBe brief.")]

@tool
def ask_helper(task: str):
    "Ask the helper."
    return staff[0].invoke({"messages": [("user", task)]})["messages"][-1].text

def charge(pounds):
    called("charge")
    return pounds

def buy(state):
    page = Manual().invoke("rope")[0].page_content
    return {"log": [page, ask_helper.invoke("reserve it, and give its price")]}

def pay(state):
    return {"n": charge(interrupt({"pounds": 3})["pounds"])}

def thank(state):
    now = datetime.datetime.now().isoformat()
    said = "".join(chunk.text for chunk in gpt.stream(f"It is {now}. Thank them."))
    return {"log": [said, f"receipt {uuid.uuid4()} of {now}"]}

graph = line(buy, pay, thank, checkpointer=InMemorySaver())
"""


def pytest_says(*files):
    words = [sys.executable, "-B", "-m", "pytest", "-qrN", "-p", "no:cacheprovider", *files]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(words, capture_output=True, text=True, env=environment).stdout


def test_a_run_and_its_tasks_pass_offline_until_a_prompt_changes(agent):
    debugger = agent.debug(SHOP, {"n": 0}, tools=["app:charge"])
    do(debugger, "continue", "resume {'pounds': 2}")
    assert "its calls to test_shop.graphdbg" in do(debugger, "export run test_shop.py").text
    do(debugger, "rewind 0", "export test_buy.py", "next", "export test_pay.py")
    text = Path("test_shop.py").read_text("utf-8")
    assert "run.path == ['buy', 'pay', 'thank']" in text
    assert "('charge', {'pounds': 2})" in text
    assert "'receipt <id> of <time>'" in text

    nothing_was_called = agent.go_offline()
    files = "test_shop.py", "test_buy.py", "test_pay.py"
    assert "3 passed" in (said := pytest_says(*files)), said
    agent.edit("Be brief.", "Be thorough.")
    said = pytest_says(*files)
    assert "2 failed, 1 passed" in said
    for line in "  You sell rope.", "- Be brief.", "+ Be thorough.":
        assert said.count(f"    {line}\n") == 2
    assert nothing_was_called()


CART = """
@tool
def add(item: str):
    "Put it in the cart."
    called("add")
    return "added"

@tool
def count(of: str):
    "Count the cart."
    called("count")
    return 1

def shop(state):
    add.invoke("rope")
    n = count.invoke("all")
    return {"n": n * 2}

graph = line(shop)
"""


def test_no_tool_gives_a_stale_result_in_silence(agent):
    do(agent.debug(CART, {}, "native"), "continue", "export run test_cart.py")
    nothing_was_called = agent.go_offline()
    both = 'add.invoke("rope")\n    n = count.invoke("all")'
    for old, new, complaint in [
        (both, 'n = count.invoke("all")\n    add.invoke("rope")', "`add` was called before it"),
        ("return 1", "return 5", "its code changed"),
    ]:
        agent.edit(old, new)
        with pytest.raises(AssertionError, match=complaint):
            agent.run_test("test_cart.py")
        agent.edit(new, old)
    assert nothing_was_called()

    agent.edit("return 1", "return 5")
    assert replay("test_cart.graphdbg", "app.py", trust=["count"]).result["n"] == 2
    assert replay("test_cart.graphdbg", "app.py", live=["count"]).result["n"] == 10
    assert agent.project.calls == ["add", "count", "count"]


FLAKY = """
@tool
def pay(pounds: int):
    "Pay."
    called("pay")
    return "paid"

def ask(state):
    return {"log": [gpt.invoke(f"Greet {state['log'][0]}").text]}

def settle(state, config):
    return {"log": [pay.invoke({"pounds": 1}), config["configurable"]["user"]], "n": 1 // 0}

graph = line(ask, settle)
"""


def test_the_test_is_of_one_run_on_one_branch_and_holds_no_other(agent):
    secret = "hunter2-hunter2-hunter2"
    config = {"configurable": {"user": "ada", "api_key": secret}}
    debugger = agent.debug(FLAKY, {"log": ["Mallory"]}, config=config)
    assert "`continue` first" in refusal(debugger, "export run test_it.py")
    do(debugger, "continue", "new {'log': ['Grace']}", "continue", "reply 3 = 'Good day.'")
    assert do(debugger, "continue").status == "failed"
    agent.edit("1 // 0", "1")
    do(debugger, "reload", "continue", "export run test_it.py")
    assert "test_agent.py" in refusal(debugger, "export run it.svg")
    do(debugger, "save test_mine.graphdbg")
    assert "left alone" in refusal(debugger, "export run test_mine.py")
    assert not Path("test_mine.py").exists()
    do(debugger, "run 2", "set n = 4", "continue")
    assert "`set n`" in refusal(debugger, "export run test_it.py")

    held = gzip.decompress(Path("test_it.graphdbg").read_bytes()) + Path("test_it.py").read_bytes()
    assert b"Grace" in held
    for private in "Mallory", "This is reply", secret, str(agent.project.folder / "app.py:"):
        assert private.encode() not in held
    nothing_was_called = agent.go_offline()
    agent.run_test("test_it.py")
    assert nothing_was_called()
    with debug("test_it.graphdbg") as opened:
        assert opened.state["log"] == ["Grace", "Good day.", "paid", "ada"]
        assert "`ask`" in do(opened, "blame log[1]").text
        assert do(opened, "rewind 0").text == "Step 1, plan: ask."


RANDOM = """
import uuid

@dataclasses.dataclass
class Ticket:
    id: str

class Chat(MessagesState):
    ticket: Any

def act(state):
    call = {"name": "get", "args": {"id": "A-1"}, "id": f"call_{uuid.uuid4().hex[:8]}"}
    answer = {"role": "tool", "content": "ok", "tool_call_id": state["messages"][-1].content}
    said = {"role": "assistant", "content": "", "tool_calls": [call]}
    return {"messages": [answer, said], "ticket": Ticket(str(uuid.uuid4()))}

graph = StateGraph(Chat).add_node(act).add_edge(START, "act").compile()
"""


def test_a_tasks_test_ignores_only_the_ids_that_are_made_up(agent):
    debugger = agent.project.debug(RANDOM, {"messages": ["call_1"]})
    do(debugger, "step", "step", "export test_act.py")
    assert not Path("test_act.graphdbg").exists()
    source = agent.project.file.read_text("utf-8")
    for name, old, new in ("args", '"A-1"', '"A-2"'), ("id", "[-1].content", "[-1].type"):
        Path(f"{name}.py").write_text(source.replace(old, new), "utf-8")
        test = Path("test_act.py").read_text("utf-8").replace("app.py", f"{name}.py")
        Path(f"test_{name}.py").write_text(test.replace("app:", f"{name}:"), "utf-8")
    said = pytest_says("test_act.py", "test_args.py", "test_id.py")
    assert "2 failed, 1 passed" in said, said
    assert "1 passed" in pytest_says("test_act.py")
    assert said.count("assert written == expected\nE ") == 2


NOTES = """
from langgraph.config import get_store

@tool
def note(text: str):
    "Keep a note."
    called("note")
    me = get_store().get(("notes",), "me")
    get_store().put(("notes",), "last", {"text": text, "by": me.value})

def work(state):
    get_store().put(("notes",), "me", {"name": "Ada"})
    note.invoke("buy rope")
    return {"log": [each.value for each in get_store().search(("notes",)) if each.key == "last"]}

graph = line(work, store=InMemoryStore())
"""


def test_a_tasks_test_repeats_a_tools_store_writes_and_checks_its_reads(agent):
    do(agent.debug(NOTES, {"n": 0}), "break after work", "continue", "export test_work.py")
    nothing_was_called = agent.go_offline()
    agent.run_test("test_work.py")
    then = agent.project.file.stat().st_mtime
    agent.edit("Ada", "Bob")
    os.utime(agent.project.file, (then, then))  # Cached bytecode would hide such a quick edit.
    with pytest.raises(AssertionError, match="what it reads from the store changed"):
        agent.run_test("test_work.py")
    assert nothing_was_called()


GREETING = """
def greet(state, config, runtime):
    return {"log": [config["configurable"]["word"], runtime.context["name"]]}

graph = line(greet)
"""


def test_a_tasks_test_has_the_settings_that_the_user_gave(agent):
    settings = {"config": {"configurable": {"word": "Hello"}}, "context": {"name": "Ada"}}
    debugger = agent.debug(GREETING, {"n": 0}, **settings)
    do(debugger, "break after greet", "continue", "export test_greet.py")
    assert "['Hello', 'Ada']" in Path("test_greet.py").read_text("utf-8")
    agent.run_test("test_greet.py")


def test_a_tests_recording_counts_every_task_that_was_spawned(project):
    source = """
    from langgraph.func import entrypoint, task
    double = task(lambda n: 2 * n, name="double")
    @entrypoint()
    def graph(count):
        return [double(n).result() for n in range(count)]
    """
    do(debugger := project.debug(source, 40, "langgraph"), "continue")
    recording, copy = debugger.session.recording, project.folder / "copy.graphdbg"
    (span,) = run_spans(recording, 0).values()
    copy_run(span, copy)
    with contextlib.closing(Recording(copy)) as copied:
        assert trail_at(copied, 1, end_of(0)).hops == trail_at(recording, span.run, span.end).hops
