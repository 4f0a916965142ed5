"""Drafts a reply to a review and posts it once the owner agrees."""

from itertools import cycle
from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from offline_model import ChatOffline

SAMPLES = cycle(["Sorry about the soup.", "Have a free dinner on us."])
model = ChatOffline(script=lambda messages, tools: AIMessage(next(SAMPLES)))


class Review(TypedDict):
    complaint: str
    posted: str


def answer_review(state):
    draft = model.invoke(f"Reply to: {state['complaint']}").text
    return {"posted": draft if interrupt(draft) == "yes" else ""}


builder = StateGraph(Review)
builder.add_node(answer_review)
builder.add_edge(START, "answer_review")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"complaint": "The soup was cold."}
