"""Ticket triage: answer a question, hand a refund to an agent, or ask before calling a person.

The model's decision is made in a node and stored, so the router only reads the state. The one
side effect, paying out, comes after the approval, so resuming cannot repeat it.
"""

import operator
import re
from typing import Annotated, Any, Literal, TypedDict

from graphdbg.core import (
    END,
    START,
    AIMessage,
    Command,
    InMemorySaver,
    StateGraph,
    add_messages,
    create_agent,
    interrupt,
)

ORDERS = {"A17": 240, "B52": 35}


class Ticket(TypedDict, total=False):
    messages: Annotated[list[Any], add_messages]
    category: Literal["refund", "faq", "human"]
    log: Annotated[list[str], operator.add]


def classify(state: Ticket) -> Ticket:
    """Stands in for a model with structured output."""
    text = state["messages"][-1].content.lower()
    if "refund" in text:
        return {"category": "refund", "log": ["classified as a refund"]}
    if "hours" in text:
        return {"category": "faq", "log": ["classified as a question"]}
    return {"category": "human", "log": ["could not classify"]}


def by_category(state: Ticket) -> str:
    return state["category"]


def look_up_order(order: str) -> str:
    """Say what was paid for an order."""
    return f"{ORDERS[order]} EUR" if order in ORDERS else "no such order"


def refund_model(messages: list[Any]) -> AIMessage:
    """Stands in for a chat model that calls tools."""
    last = messages[-1]
    if last.type == "tool":
        return AIMessage(f"I looked the order up: {last.content}.")
    order = re.search(r"\b[A-Z]\d+\b", last.content)
    call = {"name": "look_up_order", "args": {"order": order[0] if order else ""}, "id": last.id}
    return AIMessage("", tool_calls=[call])


def approve(state: Ticket) -> Command[Literal["pay_out", "escalate"]]:
    answer = interrupt(
        {"question": "Refund it? (yes or no)", "found": state["messages"][-1].content}
    )
    if answer in (True, "yes"):
        return Command(goto="pay_out", update={"log": ["approved"]})
    return Command(goto="escalate", update={"log": ["declined"]})


def pay_out(state: Ticket) -> Ticket:
    return {"messages": [("ai", "Your refund is on its way.")], "log": ["paid out"]}


def faq_reply(state: Ticket) -> Ticket:
    return {"messages": [("ai", "We are open from nine to five.")]}


def escalate(state: Ticket) -> Ticket:
    return {"messages": [("ai", "A colleague will write to you.")], "log": ["escalated"]}


refund_agent = create_agent(refund_model, [look_up_order], name="refund_agent")

builder = StateGraph(Ticket)
builder.add_node(classify)
builder.add_node(refund_agent)
builder.add_node(approve)
builder.add_node(pay_out)
builder.add_node(faq_reply)
builder.add_node(escalate)
builder.add_edge(START, "classify")
builder.add_conditional_edges(
    "classify", by_category, {"refund": "refund_agent", "faq": "faq_reply", "human": "escalate"}
)
builder.add_edge("refund_agent", "approve")
builder.add_edge("pay_out", END)
builder.add_edge("faq_reply", END)
builder.add_edge("escalate", END)
graph = builder.compile(InMemorySaver(), name="triage")

INPUT = {"messages": [("user", "The kettle leaks. Please refund order A17.")]}

if __name__ == "__main__":
    thread = {"configurable": {"thread_id": "ticket-1"}}
    ticket = graph.invoke(INPUT, thread)
    if "__interrupt__" in ticket:
        print(ticket["__interrupt__"][0].value, "-> yes")
        ticket = graph.invoke(Command(resume="yes"), thread)
    print(ticket["messages"][-1].content)
