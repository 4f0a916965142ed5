"""Sorts letters to the council and writes a ticket for each."""

from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from offline_model import ChatOffline
from pydantic import BaseModel


class Triage(BaseModel):
    """Where a letter should go."""

    department: str


class Letter(TypedDict):
    text: str
    verdict: Triage
    ticket: str


model = ChatOffline(script=lambda messages, tools: AIMessage("This one is for Highways."))


def classify(state):
    return {"verdict": model.with_structured_output(Triage).invoke(state["text"])}


def write_ticket(state):
    return {"ticket": f"{state['verdict'].department}: {state['text']}"}


builder = StateGraph(Letter)
builder.add_sequence([classify, write_ticket])
builder.add_edge(START, "classify")
graph = builder.compile()

INPUT = {"text": "There is a pothole on Mill Lane."}
