"""What the panes are made from, with no terminal."""

import re
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textual.color import Color

from driving import do
from graphdbg.core.values.capture import capture
from graphdbg.renderers.markdown import markdown_rows
from graphdbg.renderers.values import line, wrap
from graphdbg.tui import themes
from graphdbg.tui.actions import ACTIONS, PANES
from graphdbg.tui.read_state import read_screen_state
from graphdbg.tui.rows.console import ConsoleFeed
from graphdbg.tui.rows.conversation import Conversation
from graphdbg.tui.rows.message import text_rows
from graphdbg.tui.rows.one_line import value_text
from graphdbg.tui.rows.step import step_rows
from graphdbg.tui.rows.timeline import Timeline
from graphdbg.tui.rows.value_text import literal_or_text
from graphdbg.tui.settings import holds_secret
from screen.programs import CHAIN, LOOP

MANUAL = Path(__file__).parents[2] / "docs" / "screen.md"


def state_of(debugger):
    return read_screen_state(debugger.session, 0)


def plain(rows):
    return [" ".join(row.text.plain.split()) for row in rows]


def queries_of(debugger, read):
    """How many statements reading takes."""
    statements = []
    debugger.session.recording.connection.set_trace_callback(statements.append)
    read()
    return len(statements)


def test_the_manual_lists_exactly_the_keys():
    manual = MANUAL.read_text("utf-8")
    keys = manual.partition("## Keys")[2].partition("\n## ")[0]
    listed = re.findall(r"`([^`]+)`", "".join(re.findall(r"^\| `.*? \|", keys, re.MULTILINE)))
    assert {*listed, *PANES.values()} == {key for action in ACTIONS for key in action.key_names}
    for pane, key in PANES.items():
        assert f"| {key} | {pane.title()} |" in manual


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab(. 漢🙂\t", max_size=120), st.integers(8, 40))
def test_wrapping_fits_and_loses_only_spaces(words, width):
    text = line(words)
    rows = wrap(text, width)
    assert all(row.cell_len <= width for row in rows)
    assert "".join(row.plain for row in rows).replace(" ", "") == text.plain.replace(" ", "")


def test_a_wide_table_keeps_its_columns_and_without_room_for_them_becomes_records():
    table = "| Item | Notes |\n|-|-|\n| 電気ケトル | Send the base and the cable |\n| Knife |"
    assert [row.plain.rstrip() for row in markdown_rows(table, 30)] == [
        "Item       │ Notes",
        "電気ケトル │ Send the base and",
        "           │ the cable",
        "Knife      │",
    ]
    narrow = [row.plain for row in markdown_rows(table, 20)]
    assert narrow[:3] == ["Item: 電気ケトル", "Notes: Send the base", "and the cable"]


def test_json_that_runs_over_keeps_its_depth():
    rows = text_rows('{"order": {"item": "a kettle of brushed steel"}}', 26)
    assert [row.plain for row in rows[2:4]] == ['    "item": "a kettle of', '    brushed steel"']


def test_a_long_call_is_broken_at_its_brackets_and_leaves_no_sign_alone():
    rows = wrap(line('⚙ search_policy(query="damaged")'), 24)
    assert [row.plain for row in rows] == ["⚙ search_policy(query=", '"damaged")']


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("yes", "yes"),
        ("'42'", "42"),
        ("42", 42),
        ("null", None),
        ("(1, 2)", (1, 2)),
        ("1, 2", "1, 2"),
        ("...", "..."),
        ("NaN", "NaN"),
        ("don't", "don't"),
        ("os.getcwd()", "os.getcwd()"),
    ],
)
def test_an_answer_is_text_unless_it_is_a_literal(typed, value):
    assert literal_or_text(typed) == value


@pytest.mark.parametrize(
    ("name", "data", "secret"),
    [
        ("apiKey", "x", True),
        ("access_token", "x", True),
        ("settings", {"db": [{"Password": "x"}]}, True),
        ("note", "use sk-abcdefghijklmnop", True),
        ("url", "postgres://me:pw@localhost/db", True),
        ("max_tokens", 5, False),
        ("monkey", "x", False),
        ("author", "x", False),
    ],
)
def test_what_looks_like_a_secret(name, data, secret):
    assert holds_secret(name, data) is secret


def test_branches_hang_from_the_checkpoints_where_they_fork(project):
    debugger = project.debug(CHAIN, {"log": []})
    do(debugger, "c", "rewind 2", "set n = 1", "c", "rewind 0", "rerun", "n", "rewind 4", "rerun")
    rows = Timeline(state_of(debugger), 100, is_numbered=True).rows()
    assert [row.text.plain.rstrip() for row in rows] == [
        "  main     ● 0 input ─ ● 1 a ─ ● 2 b ─ ○ 3 c ─ ■ end",
        "  n = 1                        ╰──────  ✎ 4 n  ─ ○ 5 c ─ ■ end",
        "  rerun 2  ╰─ ○ 6 a",
        "▸ rerun 3                       from 4 ╰─ nothing new yet",
    ]


def test_a_parent_whose_fork_is_out_of_sight_is_shown_from_there(project):
    debugger = project.debug(LOOP.replace("300", "8"), {"log": []})
    do(debugger, "continue", "rewind 2", "rerun", "continue")
    parent, own = plain(Timeline(state_of(debugger), 60, is_numbered=True).rows())
    assert parent.startswith("main ‹ ● 2 count ─ ○ 3 count")
    assert own.startswith("▸ rerun 1 ‹ ●")


def test_messages_and_documents_on_one_line_say_what_matters_first():
    from langchain_core.documents import Document
    from langchain_core.messages import AIMessage

    call = AIMessage("Let me see", tool_calls=[{"name": "weather", "args": {}, "id": "1"}])
    documents = [Document("Leave", metadata={"source": "leave.md"}), Document("Work from home")]
    assert [value_text(capture(each).value, 50).plain for each in ([call], documents)] == [
        '[assistant ⚙ weather "Let me see"]',
        "▤ 2 documents: leave.md, Work from home…",
    ]


@pytest.mark.slow
def test_a_longer_run_takes_no_more_reading(project):
    def cost(steps):
        debugger = project.debug(LOOP.replace("300", str(steps)), {"log": []})
        do(debugger, "continue", "rewind 40")

        def read():
            state = state_of(debugger)
            assert "◉ count" in plain(Timeline(state, 100).rows())[0]
            assert plain(step_rows(state, 80))[-2].startswith("Step 41")
            assert len(list(islice(ConsoleFeed(state, []).backwards(None, 80), 20))) == 20

        return queries_of(debugger, read)

    assert cost(1000) <= cost(100)


def test_a_wide_fan_out_details_only_the_task_in_view(project):
    wide = """
    builder = StateGraph(State).add_node("each", lambda n: {"log": [n]})
    builder.add_conditional_edges(START, lambda s: [Send("each", n) for n in range(300)])
    graph = builder.add_node("end", mark("end")).add_edge("each", "end").compile()
    """
    debugger = project.debug(wide, {"log": []})
    do(debugger, "next")
    assert "EXECUTE ✓ each ×300 S steps back into them" in plain(step_rows(state_of(debugger), 80))
    do(debugger, "reverse-step")
    assert "list[299] + [299] → list[300] each[299]" in plain(step_rows(state_of(debugger), 80))
    do(debugger, "reverse-step")
    rows = plain(step_rows(state_of(debugger), 80))
    assert sum(row.startswith("in ") for row in rows) == 1
    assert sum("✓ each[" in row for row in rows) == 300


def test_messages_written_as_pairs_and_dicts_read_as_a_conversation(project):
    chat = """
    class Chat(TypedDict):
        messages: list

    graph = StateGraph(Chat).add_node("a", lambda s: {}).add_edge(START, "a").compile()
    """
    blocks = [{"type": "text", "text": "Hello"}, {"type": "image", "url": "x"}]
    given = [["user", "Hi"], {"role": "assistant", "content": blocks}, "bare"]
    conversation = Conversation(state_of(project.debug(chat, {"messages": given})))
    assert [text.plain[2:] for _, rows in conversation.onwards((0, 0), 60) for text in rows] == [
        "user  #0",
        "Hi",
        "assistant  #1",
        "Hello",
        "▣ image x",
        "message  #2",
        "bare",
    ]


@pytest.mark.parametrize("theme", [themes.DARK, themes.LIGHT])
def test_every_role_of_text_can_be_read_on_every_background(theme):
    variables = theme.to_color_system().generate()
    for role, style in themes.roles(variables).styles.items():
        if role.partition(".")[0] in ("name", "muted", "faint", "warn", "bad", "good", "edit"):
            papers = [variables[name] for name in ("background", "surface", "panel")]
            for paper in [style.bgcolor.triplet.hex] if style.bgcolor else papers:
                ink = Color.from_rich_color(style.color)
                assert themes.contrast(ink, Color.parse(paper)) >= 4.5, role


@pytest.mark.slow
def test_reading_the_screens_state_does_not_go_through_the_history(project):
    source = """
        builder = StateGraph(State).add_node("tick", lambda state: {"n": state["n"] - 1})
        builder.add_conditional_edges("tick", lambda state: "tick" if state["n"] else END)
        graph = builder.add_edge(START, "tick").compile()
    """
    work = []
    for steps in 64, 1024:
        debugger = project.debug(source, {"n": steps}, config={"recursion_limit": 2000})
        do(debugger, "continue")
        state_of(debugger)
        do(debugger, "reverse-next")
        ticks = []
        debugger.session.recording.connection.set_progress_handler(lambda t=ticks: t.append(1), 100)
        state_of(debugger)
        work.append(len(ticks))
    assert work[1] <= 2 * work[0]
