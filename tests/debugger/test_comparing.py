"""`compare`, the names of branches, and reports."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from driving import do
from graphdbg.core.analysis.contrasts import Contrast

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
