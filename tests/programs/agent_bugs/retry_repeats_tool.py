"""A ticket office that takes payment and prints a ticket."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy
from offline_model import ChatOffline, call

LEDGER, PRINTER = [], iter([False, True])


@tool
def charge_card(pounds: int) -> str:
    """Take a payment."""
    LEDGER.append(pounds)
    return "charged"


@tool
def print_ticket(seat: str) -> str:
    """Print a ticket."""
    if not next(PRINTER, True):
        raise ConnectionError("the printer did not answer")
    return "printed"


def script(messages, tools):
    if messages[-1].type == "human":
        return AIMessage(
            "", tool_calls=[call("charge_card", pounds=18), call("print_ticket", seat="F4")]
        )
    return AIMessage(f"Enjoy the show. You paid {sum(LEDGER)} pounds.")


TOOLS = [charge_card, print_ticket]
model = ChatOffline(script=script).bind_tools(TOOLS)


def cashier(state):
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node(cashier)
builder.add_node(
    "box_office", ToolNode(TOOLS), retry_policy=RetryPolicy(initial_interval=0.01, jitter=False)
)
builder.add_edge(START, "cashier")
builder.add_conditional_edges(
    "cashier", tools_condition, {"tools": "box_office", "__end__": "__end__"}
)
builder.add_edge("box_office", "cashier")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "Seat F4, please."}]}
