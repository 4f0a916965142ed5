"""Writes and publishes a museum label."""

from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from offline_model import ChatOffline

ALLOWANCE = 9


def script(messages, tools):
    words = [
        "This",
        "jug",
        "was",
        "made",
        "in",
        "Delft",
        "about",
        "1680",
        "and",
        "was",
        "used",
        "for",
        "ale",
        "at",
        "weddings.",
    ]
    reason = "length" if len(words) > ALLOWANCE else "stop"
    return AIMessage(" ".join(words[:ALLOWANCE]), response_metadata={"finish_reason": reason})


model = ChatOffline(script=script)


class Label(TypedDict):
    exhibit: str
    text: str
    printed: str


def compose(state):
    return {"text": model.invoke(f"Write a label for: {state['exhibit']}").text}


def publish(state):
    return {"printed": f"{state['exhibit'].upper()}\n{state['text']}"}


builder = StateGraph(Label)
builder.add_sequence([compose, publish])
builder.add_edge(START, "compose")
graph = builder.compile()

INPUT = {"exhibit": "blue jug"}
