"""What the screen finds in a chat that is longer than what it reads at once."""

import pytest

from driving import do
from graphdbg.core.analysis.sub_agents import tool_visits
from graphdbg.tui.read_state import read_screen_state
from graphdbg.tui.rows.conversation import MessageRef

PARROT = """
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.prebuilt import ToolNode

class Parrot(BaseChatModel):
    _llm_type = "parrot"

    def _generate(self, messages, stop=None, run_manager=None):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Again."))])

@tool
def count(n: int) -> int:
    "Count."
    return n

def model(state):
    said, n = Parrot().invoke(state["messages"]), len(state["messages"])
    call = {"name": "count", "args": {"n": n}, "id": str(n)}
    return {"messages": [AIMessage(said.content), AIMessage("", tool_calls=[call])]}

builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([count]))
builder.add_edge(START, "model").add_edge("model", "tools")
builder.add_conditional_edges("tools", lambda s: "model" if len(s["messages"]) < 360 else END)
graph = builder.compile()
"""


@pytest.mark.slow
def test_each_message_leads_to_its_own_call_and_every_visit_is_counted(project, monkeypatch):
    monkeypatch.setattr("graphdbg.core.analysis.sub_agents._STRETCH", 100)
    debugger = project.debug(PARROT, {"messages": "Go."}, config={"recursion_limit": 1000})
    do(debugger, "continue")
    session = debugger.session
    state = read_screen_state(session, 0)
    for turn in 0, 1, 60, 119:
        assert MessageRef(state.chat, 1 + 3 * turn).call_in(state).number == 1 + 2 * turn
    for checkpoint in 240, 238, 100, 2:
        session.rewind(checkpoint)
        visits = tool_visits(session.recording, session.position)
        assert visits == {("tools", "count"): checkpoint // 2}
