"""blame, why, diff and find tell the truth."""

import pytest

from debugger.graphs import JOIN, LOOP, ROUTED
from driving import do, refusal
from graphdbg.core.values.capture import capture
from graphdbg.core.values.diff import changes

CHAT = """
from langchain_core.messages import RemoveMessage

class Chat(MessagesState):
    notes: dict

def greet(state):
    return {"messages": [{"role": "ai", "content": "hello", "id": "greeting"}], "notes": {"a": 1}}

def note(state):
    state["notes"]["b"] = [None, "Ünïcode " * 20]

def forget(state):
    return {"messages": [RemoveMessage(state["messages"][0].id)]}

def reword(state):
    return {"messages": [{"role": "ai", "content": "good day", "id": "greeting"}]}

builder = StateGraph(Chat).add_sequence([greet, note, forget, reword])
graph = builder.add_edge(START, "greet").compile()
"""


@pytest.fixture
def chat(project):
    debugger = project.debug(CHAT, {"messages": "hi"})
    do(debugger, "continue")
    return debugger


def culprit(debugger, path):
    facts = do(debugger, f"blame {path}").value
    return facts.get("task"), facts["step"]


@pytest.mark.slow
def test_blame_follows_a_message_that_moved_and_sees_changes_in_place(chat):
    assert culprit(chat, "messages[0]") == ("reword", 4)
    assert culprit(chat, "messages[0].id") == ("greet", 1)
    assert culprit(chat, "notes.a") == ("greet", 1)
    assert "changed in place by `note` in step 2" in do(chat, "blame notes.b").text
    assert "came with the input" in do(chat, "rewind 2", "blame messages[0]").text
    assert "through the reducer `add_messages`" in do(chat, "blame messages[1]").text


@pytest.mark.slow
def test_blame_finds_each_item_of_a_growing_list_and_each_parallel_writer(project, engine):
    looping = project.debug(LOOP, {"n": 0}, engine)
    do(looping, "continue")
    assert [culprit(looping, f"log[{n}]")[1] for n in range(11)] == list(range(1, 12))
    assert culprit(looping, "log[-2]") == ("count", 10)
    joining = project.debug(JOIN, {}, engine)
    do(joining, "continue")
    writers = [culprit(joining, f"log[{n}]")[0] for n in range(7)]
    assert writers == ["quick", "slow1", "slow2", "sent[0]", "sent[1]", "meet", "last"]
    joining.session.move(do(joining, "blame log[4]").jump)
    assert (joining.session.position.phase, joining.session.position.task) == (
        "task_end",
        "sent[1]",
    )


@pytest.mark.slow
def test_why_names_the_trigger_or_the_obstacle(project, engine):
    routed = project.debug(ROUTED, {"n": 1}, engine)
    assert "planned for step 1: edge from START" in do(routed, "why a").text
    assert "`a` has yet to finish" in do(routed, "why high").text
    assert 'ran in step 2: choose returned "low" after a' in do(routed, "continue", "why low").text
    assert "`choose` returned 'low' after `a` in step 1" in do(routed, "why high").text
    joining = project.debug(JOIN, {}, engine)
    assert "sent by the router after quick (2 tasks)" in do(joining, "next", "why sent").text
    assert "deferred" in do(joining, "why last").text
    assert "join of quick and slow2" in do(joining, "continue", "why meet").text


@pytest.mark.slow
def test_diff_matches_messages_by_id(chat):
    found = do(chat, "diff 1 4").value
    assert [(change["path"], "old" in change, "new" in change) for change in found] == [
        ("messages[0]", True, False),
        ("messages[0].content", True, True),
        ("notes.b", False, True),
    ]
    assert '~ messages[0].content: "hello" → "good day"' in do(chat, "diff").text


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (list(range(5000)), [*range(2000), -1, *range(2001, 5000)], ["~ f[2000]: 2000 → -1"]),
        (list(range(5000)), list(range(1, 5001)), ["- f[0] = 0", "+ f[4999] = 5000"]),
        ([1, 1], [1, 1, 1], ["+ f[2] = 1"]),
        ({"a": {"b": 1}}, {"a": {"b": True}}, ["~ f.a.b: 1 → True"]),
        ([1], (1,), ["~ f: [1] → (1,)"]),
        ({1, 2}, {1, 3}, ["- f[1] = 2", "+ f[1] = 3"]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, []),
    ],
    ids=lambda value: str(value)[:20],
)
def test_diff_goes_down_to_the_changed_path(old, new, expected):
    found = changes(capture(old).value, capture(new).value, ("f",))
    assert [change.text() for change in found] == expected


@pytest.mark.slow
def test_find_goes_to_a_node_or_a_value_and_round_the_end(chat):
    for text, checkpoint in {
        "forget": 3,
        "GOOD": 4,
        "hi": 0,
        "ünïcode": 2,
        "hello": 1,
        "none": 2,
    }.items():
        assert do(chat, f"find {text}").checkpoint == checkpoint, text
    assert "has `absent`" in refusal(chat, "find absent")


def test_blame_and_why_own_up_to_the_users_edits(project):
    debugger = project.debug(ROUTED, {"n": 1})
    do(debugger, "step", "step", "write n = 2", "next", "goto high", "continue")
    assert "as changed by the edit `write n`" in do(debugger, "blame n").text
    assert "`goto` replaced that plan" in do(debugger, "why low").text
