"""Calls, comparing branches, and a run's settings."""

import json

import pytest

from graphdbg.core.values.text import to_json

GREETER = """
from langgraph.config import get_config
from langgraph.runtime import Runtime

@dataclasses.dataclass
class Context:
    model: str = "small"

def greet(state, runtime: Runtime[Context]):
    model = runtime.context.model if runtime.context else "small"
    return {"log": [model, get_config()["configurable"].get("user", "nobody")]}

builder = StateGraph(State, context_schema=Context).add_node(greet).add_edge(START, "greet")
graph = builder.compile(checkpointer=InMemorySaver())
"""


def log(user):
    return to_json(user.session.position.state)["log"]


@pytest.mark.slow
def test_calls_are_in_sight_and_the_prompt_behind_an_answer_is_two_keys_away(support, picture):
    user = support()
    user.sees("◆ gpt-4o 341→20 $0.0011", "├ ⚙ search_policy", "13 calls", pane="calls")
    assert "tokens · $0.00" in user.header
    picture(user, "finished")
    user.press("up")
    assert "enter its call" in user.footer
    user.press("enter")
    user.sees("Call 13 · model", "Refunded $59.90", "You don't need to")
    user.press("home")
    user.sees("You lead support for a kitchen shop")
    picture(user, "call")
    user.resize(80, 24)
    user.sees("Reply; tab to scroll it", "J jump · esc")
    user.resize(120, 36)
    user.press("y")
    assert json.loads(user.app.clipboard)["request"]["model"] == "gpt-4o"
    user.press("left")
    user.sees("⚙ issue_refund", "59.9")
    user.press("J")
    user.sees("IN THE PAST step 15")
    user.press("5")
    user.sees("⚙ issue_refund", 'store.put refunds/A-1042 = {"amount"', pane="step")

    user.press("1", "H", "H")
    user.sees("shaded by tokens", pane="graph")
    user.press("H")
    user.sees("shaded by cost", "$.00", pane="graph")
    for size in (80, 24), (200, 50):
        user.resize(*size)
        user.press("0")
        user.sees("issue_refund", pane="calls")


@pytest.mark.slow
def test_a_tool_in_the_graph_takes_a_breakpoint_on_its_calls(support):
    user = support([])
    user.click("ask_policy", pane="graph")
    user.press("b", "c")
    user.sees("break call ask_policy", "is about to call ask_policy")
    user.press(".")
    user.sees("is about to call gpt-4o-mini")


def test_another_tool_result_takes_three_keys_and_comparing_takes_one(support, picture):
    user = support()
    assert "e other result" in user.footer
    user.press("e")
    user.sees("Try another result of which call?", "lookup_order(order=", "Refunded $59.90")
    user.enter("ask_orders")
    user.sees("What if ask_orders had answered")
    user.enter("It was delivered 45 days ago.")
    user.sees("d compares it with main", "branch ask_orders → It was")
    user.press("d")
    user.sees("branch 0 runs tools, and branch 1 stops", "issue_refund(order=", "too late")
    picture(user, "compared")


@pytest.mark.slow
def test_the_form_takes_context_and_config_and_a_fork_changes_them(debug):
    user = debug(GREETER, input=None)
    user.press("down", "down")
    user.type("large")
    user.press("down")
    user.enter("[1]")
    user.sees("Give an object")
    user.press("ctrl+u")
    user.enter('{"configurable": {"user": "ada"}}')
    user.press("c")
    assert log(user) == ["large", "ada"]

    user.press("M")
    user.sees("What if context.model had been")
    user.press("tab")
    user.sees("config.configurable.user")
    user.enter("bo")
    assert log(user) == ["large", "bo"]

    thread = user.session.recording.frame(user.session.position.moment.run).thread
    user.press("ctrl+n", "enter", "c")
    assert len(log(user)) == 2
    assert user.session.recording.frame(user.session.position.moment.run).thread != thread


@pytest.mark.slow
def test_the_store_shows_who_wrote_an_item_and_is_edited_on_a_branch(support, picture):
    user = support()
    user.press("=")
    user.sees("refunds", "A-1042 ← tools, step 15", '{"amount": 59.9}', pane="store")
    picture(user, "store")
    user.press("up")
    assert "- remove" not in user.footer
    user.press("down")
    user.press("J")
    user.sees("IN THE PAST step 15")
    user.press("e")
    user.enter("{'amount': 1}")
    user.sees("← your edit", '{"amount": 1}', pane="store")
    user.press("+")
    user.enter("B-7: {'amount': 2}")
    user.press("-", "c", "d")
    user.sees("store: A-1042", '{"amount": 59.9}')
    assert [item.key for item in user.session.store().items] == ["B-7"]


@pytest.mark.slow
def test_a_reply_is_edited_as_text_and_a_repeated_tool_asks_once_for_good(support, picture):
    user = support()
    user.press("0", "home", "e")
    user.sees("What if gpt-4o had answered", '"name": "ask_orders"')
    user.press("escape", "down", "down", "down", "e")
    user.sees("What if lookup_order had answered", "steel kettle")
    user.press("ctrl+a")
    user.enter('{"days": 7')
    user.sees("never closed")
    user.type("}")
    user.tap("enter")
    user.sees("Recorded, or live?", "search_policy(query=")
    picture(user, "asked")
    user.press("r", "a")
    user.press("l")
    user.sees("FINISHED", "saved", 'lookup_order → {"days"')
    user.sees("replayed", "edited", pane="calls")
    user.leave()

    choices = support([]).session.launch.replay
    assert (choices.live, choices.recorded) == ({"issue_refund"}, {"search_policy"})


@pytest.mark.slow
def test_another_prompt_is_tried_on_one_call_and_both_replies_show(support):
    user = support()
    user.press("up", "enter", "E")
    user.sees("What if the system prompt had been", "You lead support")
    user.press("tab")
    user.sees("message 7, the tool's")
    user.type("Refunded nothing")
    user.press("tab")
    user.sees("One part is changed at a time")
    user.press("enter")
    user.sees("- Refunded nothing", "Its reply before the change", "What was changed")


@pytest.mark.slow
def test_documents_are_edited_as_text_and_keep_their_sources(debug):
    source = """
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever

    TEXTS = "ab", "cd", "e\\n---\\nf"

    class Handbook(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document(text, metadata={"source": text[0]}) for text in TEXTS]

    def retrieve(state):
        found = Handbook().invoke("")
        return {"log": [f"{d.metadata.get('source')}:{d.page_content}" for d in found]}

    graph = StateGraph(State).add_node(retrieve).add_edge(START, "retrieve").compile()
    """
    user = debug(source, "-c", "continue")
    assert "0 calls" in user.footer
    user.press("0", "e", "ctrl+a")
    user.enter("e\n---\nf\n----\nchanged\n----\nnew")
    assert log(user) == ["e:e\n---\nf", "c:changed", "None:new"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["native", "langgraph"])
def test_the_defaults_that_the_form_shows_apply_and_a_run_with_no_config_has_settings(
    debug, engine
):
    source = GREETER.replace(' if runtime.context else "small"', "")
    user = debug(source.replace("checkpointer=InMemorySaver()", ""), input=None, engine=engine)
    user.sees('default: "small"')
    user.press("enter", "c")
    assert log(user) == ["small", "nobody"]
    user.press("M")
    user.enter("large")
    assert log(user) == ["large", "nobody"]


@pytest.mark.slow
def test_a_script_s_own_context_outlasts_an_empty_form(debug):
    call = "graph.invoke({}, context=Context('own'))"
    source = GREETER.replace("checkpointer=InMemorySaver()", "") + call
    user = debug(source, "-c", "continue", input=None)
    user.press("M")
    user.sees("What if context.model had been")
    user.press("escape", "ctrl+n", "enter", "c")
    assert user.session.position.moment.run != 1
    assert log(user) == ["own", "nobody"]
