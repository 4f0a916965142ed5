"""Calls on disk: format 2 and the journal keep opening, and a long chat stays small."""

import asyncio
import runpy
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage

from driving import do
from graphdbg.cli.api import debug
from graphdbg.cli.runs import select_runs
from graphdbg.core import END, MessagesState, StateGraph
from graphdbg.core.calls.scope import CALLER
from graphdbg.core.events import AttemptFailed, CallEnded
from graphdbg.core.recording.reader import end_of

FIXTURES = Path(__file__).parent / "fixtures"


def test_format_2_opens_whole_and_still_answers_its_program():
    with debug(FIXTURES / "version_2.graphdbg", program=str(FIXTURES / "shop.py")) as debugger:
        recording = debugger.session.recording
        assert len(list(recording.since(after=0, until=recording.newest()))) == recording.newest()
        assert debugger.state["log"] == ["sail", "held", "shipped"]
        assert [row["source"] for row in do(debugger, "calls").value] == ["edited", "live"]

        assert do(debugger, "branch 0", "print basket.item").value == "ROPE"
        assert do(debugger, "cost").value["cost"] == pytest.approx(0.00021)
        assert do(debugger, "store").value[0]["key"] == "ROPE"
        (attempt,) = recording.walk(AttemptFailed, at=end_of(0))
        assert attempt.event.failure.message == "the courier is away"

        rows = do(debugger, "rewind 0", "replay", "continue", "calls").value
        assert [row["source"] for row in rows] == ["replayed", "replayed"]


def test_journal_1_is_listed_opens_whole_and_still_answers_its_program():
    path = FIXTURES / "journal_1.graphdbg"
    lines = [run.to_json() for run in select_runs(path, None).runs]
    assert [(line["status"], line["cost"]) for line in lines] == [
        ("finished", pytest.approx(0.00021))
    ] * 2
    with debug(path, program=str(FIXTURES / "shop.py")) as debugger:
        recording = debugger.session.recording
        assert len(list(recording.since(after=0, until=recording.newest()))) == recording.newest()
        assert do(debugger, "run 1", "continue", "print basket.item").value == "ROPE"
        assert debugger.state["log"] == ["ROPE", "held", "shipped"]
        assert do(debugger, "store").value[0]["key"] == "ROPE"

        rows = do(debugger, "rewind 0", "replay", "continue", "calls").value
        assert [row["source"] for row in rows] == ["replayed", "replayed"]


@pytest.mark.parametrize("resends", ["its messages", "new copies"])
def test_a_chat_that_resends_its_history_stores_it_once(tmp_path, resends):
    model, picture, turns = runpy.run_path(str(FIXTURES / "shop.py"))["Echo"](), "A" * 200_000, 100

    def size(follows_calls):
        def talk(state):
            messages = state["messages"]
            if resends == "new copies":
                messages = [(message.type, message.content) for message in messages]
            if not follows_calls:
                CALLER.set(None)
            reply = model.invoke([("system", "Be helpful. " * 40), *messages])
            return {"messages": [reply, HumanMessage("Tell me more. " * 15)]}

        builder = StateGraph(MessagesState).add_node(talk).set_entry_point("talk")
        builder.add_conditional_edges(
            "talk", lambda state: "talk" if len(state["messages"]) < 2 * turns else END
        )
        given = {"messages": [("user", picture), ("user", "Hello")]}
        with debug(builder.compile(), given, config={"recursion_limit": 999}) as debugger:
            do(debugger, "continue", f"save {tmp_path / 'chat.graphdbg'}")
        return (tmp_path / "chat.graphdbg").stat().st_size

    assert (size(True) - size(False)) / turns < (800 if resends == "its messages" else 2200)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reply_has_the_id_that_the_program_gets_though_its_model_takes_no_manager(is_async):
    class Model(runpy.run_path(str(FIXTURES / "shop.py"))["Echo"]):
        async def _agenerate(self, messages, stop=None):
            return self._generate(messages)

    model = Model()

    def talk(state):
        return {"messages": [asyncio.run(model.ainvoke("a")) if is_async else model.invoke("a")]}

    builder = StateGraph(MessagesState).add_node(talk).set_entry_point("talk")
    with debug(builder.add_edge("talk", END).compile(), {}) as debugger:
        do(debugger, "continue")
        (end,) = debugger.session.recording.walk(CallEnded, at=end_of(0))
        assert end.event.reply.get("id") == debugger.state["messages"][0]["id"]
