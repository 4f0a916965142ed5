"""A hotel chat that remembers the guest's language."""

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command
from offline_model import ChatOffline, call


class Stay(MessagesState):
    language: str


@tool
def switch_language(code: str) -> Command:
    """Change the language of the conversation."""
    return Command(update={"language": code})


def script(messages, tools):
    if messages[-1].type == "human":
        return AIMessage("", tool_calls=[call("switch_language", code="pt")])
    return AIMessage("Done.")


TOOLS = {"switch_language": switch_language}
model = ChatOffline(script=script).bind_tools(TOOLS.values())


def concierge(state):
    return {"messages": [model.invoke(state["messages"])]}


def run_requests(state):
    results = []
    for request in state["messages"][-1].tool_calls:
        output = TOOLS[request["name"]].invoke(request["args"])
        results.append(ToolMessage(str(output), name=request["name"], tool_call_id=request["id"]))
    return {"messages": results}


builder = StateGraph(Stay)
builder.add_node(concierge)
builder.add_node(run_requests)
builder.add_edge(START, "concierge")
builder.add_conditional_edges(
    "concierge",
    lambda state: "run_requests" if state["messages"][-1].tool_calls else END,
    ["run_requests", END],
)
builder.add_edge("run_requests", "concierge")
graph = builder.compile()

INPUT = {"language": "en", "messages": [{"role": "user", "content": "Portuguese, please."}]}
