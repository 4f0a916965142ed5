"""The conversation, approvals and the picture of an agent."""

import time

import pytest

from driving import SAMPLES
from graphdbg.core.values.text import to_json
from graphdbg.tui import themes
from screen.programs import AGENT

INBOX = """
def review(state):
    flags = {"allow_accept": True, "allow_edit": True, "allow_ignore": True, "allow_respond": False}
    request = {"action": "send_email", "args": {"to": "a@b.c", "copies": 1}}
    answer = interrupt([{"action_request": request, "config": flags, "description": "Send it?"}])
    return {"log": [answer[0]]}

builder = StateGraph(State).add_node(review).add_edge(START, "review")
graph = builder.compile(checkpointer=InMemorySaver())
"""


def texts(user):
    return [each["content"] for each in to_json(user.session.position.state)["messages"]]


@pytest.mark.slow
def test_an_approval_is_edited_on_its_card_and_the_agent_reads_as_a_conversation(support, picture):
    user = support(["continue"])
    user.sees("The agent asks", "amount 59.9", "a approve e edit r reject")
    picture(user, "approval")
    user.press("escape")
    user.command("resume 'yes'")
    user.sees("Use approve or reject", "INTERRUPTED")
    user.press("i", "e", "down")
    user.enter("a lot")
    user.sees("amount: Give a number.")
    user.press("ctrl+u")
    user.enter("12.99")
    user.sees("FINISHED")
    user.sees("• Checked order A-1042", "Refunded $12.99", pane="messages")

    user.sees("ask_orders", "issue_refund", pane="graph")
    assert "Limit" not in user.text("graph") + user.text("timeline")
    user.press("5")
    user.sees("model after middleware", "idle middleware", pane="step")
    user.press("0")
    assert "call_count" not in user.text("state")
    user.press("m")
    user.sees("ModelCa", pane="graph")
    user.press("m")
    user.click("ask_policy", pane="graph")
    user.press("4")
    user.sees("Ask the policy specialist", pane="source")
    user.click("model", pane="graph")
    user.sees("system prompt", "You lead support", pane="source")


@pytest.mark.slow
def test_a_sub_agent_opens_in_place_and_its_tool_result_can_be_reworded(support):
    user = support(size=(120, 50))
    user.click("ask_orders(", pane="messages")
    user.sees("→ open")
    user.press("right")
    user.sees("lookup_order(order=", '"item": "steel kettle",', pane="messages")
    user.click("lookup_order(", pane="messages")
    user.press("e")
    user.sees("What if lookup_order had returned")
    user.enter("delivered 45 days ago")
    user.sees("FINISHED", "It is too late")
    assert len(user.session.recording.branches()) == 2
    user.press("d")
    user.sees("│ ask_orders/ ", "│ model: tool ")


@pytest.mark.slow
def test_an_inbox_request_offers_only_what_it_allows(debug):
    user = debug(INBOX, "-c", "continue")
    user.sees("send_email", "Send it?")
    assert "reply for the tool" not in user.text()
    user.press("t", "e", "down")
    user.enter("2")
    edited = {"action": "send_email", "args": {"to": "a@b.c", "copies": 2}}
    assert to_json(user.session.position.state)["log"] == [{"type": "edit", "args": edited}]


@pytest.mark.slow
def test_a_long_argument_is_edited_in_full_and_leaves_the_decisions_in_sight(debug):
    body = [f"line {n}" for n in range(30)]
    source = INBOX.replace('"copies": 1', f'"body": {chr(10).join(body)!r}')
    user = debug(source, "-c", "continue", size=(80, 24))
    user.sees("line 1", "a approve e edit")
    user.press("e", "down", "down", "end", "ctrl+j")
    user.type("more")
    user.sees("line 0", "line 3", "more")
    user.press("up", "up", "up")
    user.enter("x@y.z")
    edited = {"to": "x@y.z", "body": "\n".join([*body[:2], "more", *body[2:]])}
    assert to_json(user.session.position.state)["log"][0]["args"]["args"] == edited


@pytest.mark.slow
def test_source_shows_the_prompts_that_a_node_s_code_names(debug):
    source = """
    from langchain_core.prompts import ChatPromptTemplate

    STYLE = "You answer in [b]one[/b] line."
    ANSWER = ChatPromptTemplate([("system", "Cite sources."), ("human", "{question}")])

    def ask(state):
        return {"log": [STYLE, ANSWER.format(question="Why?")]}

    graph = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    """
    user = debug(source)
    user.press("4")
    user.sees("def ask", "STYLE prompt", "[b]one[/b]", "system: Cite sources.", pane="source")


def test_a_key_pressed_before_the_card_appeared_approves_nothing(debug):
    user = debug(INBOX)
    early = time.monotonic()
    user.press("c")
    user.deliver("a", early)
    assert "INTERRUPTED" in user.header


@pytest.mark.slow
def test_the_composer_keeps_every_line_and_a_message_leads_to_its_step(debug):
    user = debug(AGENT, "-c", "continue", input='{"messages": "Weather?"}')
    user.press("i")
    user.type("one\rtwo")
    user.press("ctrl+j")
    user.enter("three")
    assert texts(user)[4] == "one\ntwo\nthree"
    user.sees("next turn", pane="messages")
    assert "i types" not in user.text()
    user.press("escape", "up")
    user.sees("i types the next turn", "J jump there")
    user.press("escape")
    assert "↑ select" in user.footer
    user.click("24 degrees", pane="messages")
    user.press("J")
    user.sees("IN THE PAST step 2")


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50)])
def test_a_chat_has_the_full_height_and_the_divider_moves(debug, size):
    user = debug(AGENT, input='{"messages": "Weather?"}', size=size)
    chat = user.main.panes["messages"]
    assert chat.region.height == size[1] - (6 if size[1] > 24 else 4)
    width = chat.region.width
    user.press(">", ">", "<")
    assert chat.region.width == width + 4


@pytest.mark.slow
def test_a_node_that_hands_a_tool_call_to_a_graph_shows_that_graph_in_the_conversation(launch):
    user = launch(SAMPLES / "support_desk.py", "-b", "call issue_refund", "-c", "continue")
    user.sees("The kettle from order", "▾ its conversation", "⚙ issue_refund(", pane="messages")
    user.sees("billing ⚙ issue_refund paused", pane="calls")
    user.resize(80, 24)
    user.sees("START", "▸ orders", "▸ billing", "END", pane="graph")
    user.sees("supervisor ◆ gpt-4o", "billing ⚙ issue_refund paused", pane="calls")
    assert "(.venv)" in user.header
    user.press("T")
    assert themes.DARK.warning not in user.photograph()


@pytest.mark.slow
def test_a_reply_that_went_wrong_says_how_and_a_library_s_frames_are_folded(debug):
    source = """
    import json
    from langchain_core.messages import AIMessage

    def talk(state):
        call = {"name": "pay", "args": "{oops", "id": "1", "error": None}
        cut = AIMessage("", response_metadata={"finish_reason": "length"})
        return {"messages": [AIMessage("", invalid_tool_calls=[call]), cut]}

    def parse(state):
        return json.loads(state["messages"][-1].content)

    builder = StateGraph(MessagesState).add_sequence([talk, parse]).add_edge(START, "talk")
    graph = builder.compile()
    """
    user = debug(source, "-c", "continue", input='{"messages": "Pay"}', size=(120, 50))
    user.sees("✗ pay({oops)", "not a valid call", "cut short", pane="messages")
    user.sees("in parse", "json.loads(", pane="step")
    assert "decoder.py" not in user.text("step")
