"""`compare`, the names of branches, and reports."""

import os
import random
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from driving import do
from graphdbg import debug, record
from graphdbg.core import END, START, InMemorySaver, StateGraph
from graphdbg.core.analysis.calls import CallLedger
from graphdbg.core.analysis.contrasts import Contrast
from graphdbg.core.analysis.request_keys import differences
from graphdbg.core.recording.reader import Cursor, end_of
from graphdbg.core.values.capture import capture

SHOP = """
def price(state):
    return {"n": 40}

def ask(state):
    return {"log": [interrupt("Ship it?")]}

builder = StateGraph(State).add_node(price).add_node(ask).add_node("ship", mark("ship"))
builder.add_edge(START, "price").add_edge("ask", "ship")
builder.add_conditional_edges("price", lambda s: "ask" if s["n"] > 100 else "ship", ["ask", "ship"])
graph = builder.compile(checkpointer=InMemorySaver(), name="shop")
"""

WRITER = """
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

class Echo(BaseChatModel):
    model_name: str = "gpt-4o"
    _llm_type = "echo"

    def _generate(self, messages, stop=None, run_manager=None):
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        reply = AIMessage(f"{messages[0].content} {messages[-1].content}", usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])

@tool
def search(query: str) -> str:
    "Search."
    return f"found {query}"

def write(state):
    found = search.invoke(state["messages"][-1].content)
    return {"messages": Echo().invoke([("system", "Answer at great length."), ("user", found)])}

graph = StateGraph(MessagesState).add_node(write).add_edge(START, "write").compile(name="writer")
"""

HOSTILE = (
    '</pre><script>document.title = "run"</script><img src=x onerror="alert(1)">\n'
    "````\n# heading | ![picture](https://example.com/a.png) [link](javascript:alert(1)) -->"
)


def rows(section):
    return [(each["title"], each["a"], each["b"]) for each in section]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_an_edit_is_compared_by_where_the_paths_part_and_how_they_end(project, engine):
    debugger = project.debug(SHOP, {"log": []}, engine)
    do(debugger, "continue")
    assert "There is one branch" in debugger.do("compare").text
    do(debugger, "rewind 1", "set n = 500", "continue", "resume 'yes'")
    ran = project.calls
    reply = do(debugger, "compare")
    assert rows(reply.value["changes"]) == [("n", "40", "500"), ("answer", "", '"yes"')]
    assert "after `price`: branch 0 runs `ship`, and branch 1 runs `ask`" in reply.text
    assert [reply.value[side]["path"] for side in "ab"] == [
        ["price", "ship"],
        ["price", "ask", "ship"],
    ]
    assert ("log[0]", "", "yes") in rows(reply.value["outcome"])
    assert rows(do(debugger, "compare 1 0").value["changes"])[0] == ("n", "500", "40")

    do(debugger, "rewind 3", "resume 'no'")
    assert rows(do(debugger, "compare").value["changes"]) == [("answer", '"yes"', '"no"')]
    assert [each["name"] for each in do(debugger, "branch").value] == ["main", "n = 500", '"no"']
    assert project.calls == [*ran, "ship"]
    for line, why in ("compare 0 9", "no branch 9"), ("compare 1 1", "two different"):
        assert why in debugger.do(line).text


@pytest.mark.slow
def test_a_reload_is_compared_by_its_code_its_prompt_and_its_cost(project):
    debugger = project.debug(WRITER, {"messages": "tides"})
    do(debugger, "continue", "rewind 0")
    project.write(WRITER.replace("at great length", "in brief"))
    reply = do(debugger, "reload", "continue", "compare")
    assert reply.value["b"]["name"] == "new write"
    assert [each["title"] for each in reply.value["changes"]] == ["node write"]
    assert rows(reply.value["prompts"]) == [
        ("write: system message", "Answer at great length.", "Answer in brief.")
    ]
    assert "Answer [-at great length-]. found tides" in reply.text
    assert rows(reply.value["tools"]) == [("the same", "search", "search")]
    for side in reply.value["a"], reply.value["b"]:
        assert (side["tokens_in"], side["cost"]) == (1000, pytest.approx(0.0035))


def changes(debugger, *commands):
    return rows(do(debugger, *commands).value["changes"])


def names(debugger):
    return [each["name"] for each in do(debugger, "branch").value]


GREETER = """
GREETING = "Hello"

class Style:
    mark = "."

    def apply(self, text):
        return text + self.mark

def greet(state):
    import wording

    return {"log": [Style().apply(wording.join(GREETING, "you"))]}

graph = StateGraph(State).add_node(greet).add_edge(START, "greet").compile()
"""
WORDING = 'UNUSED = "kept out"\n\ndef join(*words):\n    return " ".join(words)\n'


@pytest.fixture
def greeter(project, tmp_path):
    (tmp_path / "wording.py").write_text(WORDING)
    debugger = project.debug(GREETER, {"log": []})
    do(debugger, "continue")
    return debugger


@pytest.mark.slow
def test_a_reload_shows_the_constants_helpers_and_modules_that_changed(project, greeter, tmp_path):
    project.write(polite := GREETER.replace("Hello", "Good day"))
    constant = ("GREETING in app.py", 'GREETING = "Hello"', 'GREETING = "Good day"')
    assert changes(greeter, "rewind 0", "reload", "compare") == [constant]
    assert changes(greeter, "continue", "compare") == [constant]

    project.write(polite.replace('"."', '"!"'))
    (tmp_path / "wording.py").write_text(WORDING.replace('" "', '", "'))
    second = changes(greeter, "rewind 0", "reload", "continue", "compare")
    assert [title for title, _, _ in second] == ["Style.mark in app.py", "join in wording.py"]
    assert changes(greeter, "compare 0 2") == [constant, *second]
    assert changes(greeter, "compare 2 1") == [(title, b, a) for title, a, b in second]

    project.write(GREETER.replace('"."', '"!"'))
    assert changes(greeter, "rewind 0", "reload", "continue", "compare 0 3") == second
    expected = ["main", "new GREETING", "new Style.mark, join", "new GREETING"]
    assert names(greeter) == expected

    do(greeter, f"save {(saved := tmp_path / 'saved.graphdbg')}")
    assert b"kept out" not in saved.read_bytes()
    with debug(saved) as reopened:
        assert names(reopened) == expected
        assert changes(reopened, "compare 0 3") == second


def test_any_fork_after_a_reload_runs_the_new_code_and_says_so(project, greeter):
    project.write(GREETER.replace('"you"', '"all"'))
    do(greeter, "rewind 0", "reload", "continue", "branch 0", "rewind 0", "set n = 1", "continue")
    assert [title for title, _, _ in changes(greeter, "compare")] == ["node greet", "n"]
    assert [title for title, _, _ in changes(greeter, "compare 1")] == ["n"]


def test_a_changed_secret_is_named_and_not_kept(project, tmp_path):
    lines = """
DB_PASSWORD = "{0}pw"
DATABASE = "postgresql://me:{0}pw@localhost/shop"
ACCOUNT = dict(id="{0}9f8e7d6c5b4a39281706", options={{"api_key": "{0}pw"}})
MAIL = {{}}.get("MAIL_PASS", "{0}pw")
MODEL = dict(name="claude-sonnet-4-5-2025092{1}", output_key="answer")
"""
    debugger = project.debug(lines.format("old", 8) + SHOP, {"log": []})
    project.write(lines.format("new", 9) + SHOP)
    found = changes(debugger, "reload", "compare")
    assert names(debugger)[1] == "new DB_PASSWORD, DATABASE, ACCOUNT, MAIL, MODEL"
    assert found[-1][2] == 'MODEL = dict(name="claude-sonnet-4-5-20250929", output_key="answer")'
    do(debugger, f"save {(saved := tmp_path / 'saved.graphdbg')}")
    assert not re.search(rb"(old|new)(pw|9f8e)", saved.read_bytes())


@pytest.mark.slow
def test_a_file_has_the_source_of_a_tools_graph_but_says_that_it_lacks_the_rest(project, tmp_path):
    source = """
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.prebuilt import ToolNode

    def look(state):
        return {"log": ["once"]}

    inner = [StateGraph(State).add_node(look).add_edge(START, "look").compile()]

    @tool
    def research(topic: str) -> str:
        "Research."
        return inner[0].invoke({"log": [topic]})["log"][-1]

    def ask(state):
        call = {"name": "research", "args": {"topic": "tides"}, "id": "1"}
        return {"messages": AIMessage("", tool_calls=[call])}

    builder = StateGraph(MessagesState).add_node(ask).add_node(ToolNode([research]))
    graph = builder.add_edge(START, "ask").add_edge("ask", "tools").compile()
    """
    debugger = project.debug(source, {"messages": "hello"})
    do(debugger, "continue", f"save {(saved := tmp_path / 'saved.graphdbg')}")
    program = project.write(source.replace("once", "twice"))
    fork = "live research", "rewind 0", "reload", "continue", "compare"
    assert [title for title, _, _ in changes(debugger, *fork)] == ["node research/look"]
    assert names(debugger) == ["main", "new look"]
    with debug(saved, program=str(program), engine="native") as reopened:
        titles = [title for title, _, _ in changes(reopened, *fork)]
    assert titles == ["node research/look", "other constants and helpers"]


def test_any_fork_of_a_file_shows_a_changed_prompt_and_says_what_it_cannot(project, tmp_path):
    source = """
    PROMPT, TOP = "Answer in English.", 2

    def ask(state):
        return {"log": [PROMPT], "n": TOP}

    graph = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    """
    do(project.debug(source, {}), "continue", f"save {(saved := tmp_path / 'saved.graphdbg')}")
    program = project.write(source.replace('English.", 2', 'French.", 3'))
    with debug(saved, program=str(program), engine="native") as reopened:
        prompt, rest = changes(reopened, "rewind 0", "rerun", "continue", "compare")
    assert prompt == ("prompt PROMPT", "Answer in English.", "Answer in French.")
    assert rest[0] == "other constants and helpers"


@pytest.mark.parametrize("seed", range(8))
def test_requests_differ_at_the_same_places_whether_or_not_they_share_messages(seed):
    chance = random.Random(seed)
    old = [{"role": "user", "content": f"message {n}"} for n in range(80)]
    new = [*old, {"role": "user", "content": "more"}]
    new[chance.randrange(20)] = {"role": "user", "content": "reworded"}
    del new[chance.randrange(30, 40)]
    new.insert(chance.randrange(50, 70), {"role": "user", "content": "inserted"})
    both = capture([{"messages": old}, {"messages": new}]).value
    assert both.get(0).get("messages").get(25) is both.get(1).get("messages").get(25)
    apart = [capture({"messages": side}).value for side in (old, new)]
    found, expected = (
        [change.text() for change in differences(*sides, is_model=True)]
        for sides in (both.flat(), apart)
    )
    assert found == expected
    assert len(found) == 4


def test_a_subgraph_that_was_met_after_the_fork_is_no_change(project):
    source = """
    inner = [StateGraph(State).add_node("x", mark("x")).add_edge(START, "x").compile()]

    def outer(state):
        return inner[0].invoke({"log": []})

    graph = StateGraph(State).add_node(outer).add_edge(START, "outer").compile()
    """
    debugger = project.debug(source, {"log": []})
    do(debugger, "continue")
    for fork in "replay", "reload":
        assert do(debugger, "rewind 0", fork, "continue", "compare").value["changes"] == []


def test_a_recorded_programs_threads_are_compared_and_reported_though_they_share_nothing(tmp_path):
    builder = StateGraph(dict).add_node("add", lambda state: {"n": state["n"] + 1})
    graph = (
        builder.add_edge(START, "add").add_edge("add", END).compile(checkpointer=InMemorySaver())
    )
    with record(tmp_path / "runs"):
        for n in 1, 5:
            graph.invoke({"n": n}, {"configurable": {"thread_id": f"user {n}"}})
    with debug(next((tmp_path / "runs").rglob("*.graphdbg"))) as debugger:
        a, b = [each["number"] for each in do(debugger, "branch").value][-2:]
        assert [row[1:] for row in rows(do(debugger, f"compare {a} {b}").value["outcome"])] == [
            ("2", "6")
        ]
        assert "They part at the start" in do(debugger, "diff 0").text
        do(debugger, f"export {tmp_path / 'run.md'}")
    assert "Compared with" not in (tmp_path / "run.md").read_text("utf-8")


@pytest.mark.slow
def test_a_fork_has_the_same_calls_whether_or_not_its_parents_were_read_first(project):
    debugger = project.debug(WRITER, {"messages": "tides"})
    do(debugger, "continue", "reply 1 = 'none'", "continue", "reply 3 = 'No.'", "continue")
    recording = debugger.session.recording
    for read_until in range(1, recording.newest()):
        ledger = CallLedger(recording)
        ledger.rows(Cursor(read_until, 0))
        for end in map(end_of, (2, 1, 0)):
            fresh = CallLedger(recording)
            assert (ledger.rows(end), ledger.totals(end)) == (fresh.rows(end), fresh.totals(end))


def test_there_is_nothing_to_retry_when_the_script_fails_after_its_run(project):
    debugger = project.debug(SHOP + "graph.invoke({}, {'configurable': {'thread_id': 1}})\n1 / 0")
    assert do(debugger, "continue", "continue").status == "failed"
    assert "No task failed" in debugger.do("retry").text
    assert names(debugger) == ["main"]


def test_paths_part_where_a_step_has_other_tasks_and_not_inside_parallel_subgraphs(project):
    source = """
    inner = StateGraph(State).add_node("x", mark("x")).add_node("y", mark("y"))
    inner.add_edge(START, "x").add_edge("x", "y")
    builder = StateGraph(State).add_node("work", inner.compile())
    builder.add_conditional_edges(START, lambda s: [Send("work", {"log": []})] * s["n"], ["work"])
    graph = builder.compile()
    """
    debugger = project.debug(source, {"n": 3})
    same = do(debugger, "continue", "rewind 0", "rerun", "continue", "compare")
    assert same.value["parting"] == "Both take the same path."
    other = do(debugger, "rewind 0", "set n = 1", "continue", "compare")
    assert "branch 1 runs `work (3 tasks)`, and branch 2 runs `work`" in other.value["parting"]


def test_marked_words_keep_both_texts_and_leave_out_only_what_is_shared():
    old, new = Contrast("", "x " * 500 + "six days", "x " * 500 + "ten days").marked()
    assert [text for text, changed in (*old, *new) if changed] == ["six", "ten"]
    assert "[…]" in old[0].text
    texts = [" ".join(str(n * step % 97) for n in range(9000)) for step in (3, 5)]
    sides = Contrast("", *texts).marked()
    assert ["".join(span.text for span in side) for side in sides] == texts


@pytest.fixture
def reported(project, tmp_path):
    debugger = project.debug(WRITER, {"messages": "tides"})
    do(debugger, "continue", "rewind 0", f"set messages[0].content = {HOSTILE!r}", "continue")
    for name in "run.html", "run.html", "run.md", "run.md":
        assert do(debugger, f"export {tmp_path / name}").value["kind"] == "report"
    return debugger


@pytest.mark.slow
def test_reports_hold_the_run_and_its_text_stays_text(reported, tmp_path):
    source = (tmp_path / "run.html").read_text("utf-8")
    short = (
        MarkdownIt("commonmark").enable("table").render((tmp_path / "run.md").read_text("utf-8"))
    )
    for page in Page(source), Page(short):
        assert not page.tags & {"script", "img", "a", "link", "iframe"}
        assert not page.attributes & {"src", "href", "onerror"}
        for words in HOSTILE, "Compared with", "search(query=", "gpt-4o", "$0.0035", "Findings":
            assert words in page.text
    assert "svg" in Page(source).tags
    assert not re.search(r"url\(|@import", source)

    (notes := tmp_path / "README.md").write_text("# Mine")
    assert "not an earlier export" in reported.do(f"export {notes}").text
    assert notes.read_text() == "# Mine"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_runs_nothing_of_a_report(reported, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += [f"--user-data-dir={tmp_path / 'browser'}", "--disable-component-update"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "run.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=100).stdout
    assert "<title>writer</title>" in dom
    assert HOSTILE in Page(dom).text
    assert not Page(dom).tags & {"script", "img", "a"}
