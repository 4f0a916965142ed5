"""Programs that lean on LangGraph's own parts give no finding."""

import pytest

from driving import do
from findings.cases import each

MODEL = """
from langchain.agents import create_agent, middleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition

class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

def model(laps, name="look", places="xy"):
    def calls(lap):
        return [{"name": name, "args": {"place": f"{p}{lap}"}, "id": f"{lap}{p}"} for p in places]
    replies = [AIMessage("", tool_calls=calls(lap)) for lap in range(laps)]
    return Scripted(messages=iter([*replies, AIMessage("done"), AIMessage("bye")]))

@tool
def look(place: str) -> str:
    "Look at a place."
    return "sunny"

INPUT = {"messages": [("user", "hi")]}
"""

AGENTS = {
    "create_agent with middleware": """
graph = create_agent(model(12), [look], system_prompt="Be brief.", checkpointer=InMemorySaver(),
    middleware=[middleware.ModelCallLimitMiddleware(run_limit=50),
        middleware.ToolCallLimitMiddleware(run_limit=50), middleware.TodoListMiddleware()])
""",
    "a tool loop that trims its messages": """
chat = model(40)
def trim(state):
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][1:-6]]}
builder = build(MessagesState, "START agent, tools trim agent", tools=ToolNode([look]), trim=trim,
    agent=lambda s: {"messages": [chat.invoke([SystemMessage("Be brief."), *s["messages"]])]})
builder.add_conditional_edges("agent", tools_condition)
graph = builder.compile(checkpointer=InMemorySaver())
""",
    "agents that hand over by a tool": """
@tool
def hand(
    place: str, id: Annotated[str, InjectedToolCallId], state: Annotated[dict, InjectedState]
) -> Command:
    "Hand over."
    messages = [*state["messages"], ToolMessage("handed over", tool_call_id=id)]
    return Command(graph=Command.PARENT, goto="second", update={"messages": messages})
builder = build(MessagesState, "START first", first=create_agent(model(1, "hand", "z"), [hand]),
    second=create_agent(model(2), [look]))
graph = builder.compile(checkpointer=InMemorySaver())
""",
}


@pytest.fixture
def engine():
    return "langgraph"


@each(AGENTS)
def test_agent(bench, case):
    debugger = bench.finish(MODEL + case)
    assert (debugger.status, debugger.findings) == ("finished", [])
    assert debugger.state["messages"][-1]["content"] == "done"


def test_a_second_turn(bench):
    debugger = bench.finish(MODEL + AGENTS["create_agent with middleware"])
    do(debugger, "turn {'messages': [('user', 'thanks')]}", "continue")
    assert (debugger.state["messages"][-1]["content"], debugger.findings) == ("bye", [])


def test_tasks_before_a_question_are_not_repeated(bench):
    debugger = bench.finish("""
        from langgraph.func import entrypoint, task
        @dataclass
        class Draft:
            lines: list
        SENT = []
        @task
        def write(n):
            SENT.append(n)
            return Draft([n])
        @entrypoint(checkpointer=InMemorySaver())
        def graph(request):
            drafts = [future.result() for future in [write(1), write(2)]]
            return {"lines": len(drafts), "sent": interrupt("Send?")}
    """)
    assert (debugger.state, debugger.findings) == ({"lines": 2, "sent": "yes"}, [])
