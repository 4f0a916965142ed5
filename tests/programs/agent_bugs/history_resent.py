"""A quiz host in a chat window."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from offline_model import ChatOffline

model = ChatOffline(script=lambda messages, tools: AIMessage(f"Noted: {messages[-1].text}"))


class Quiz(TypedDict):
    dialogue: Annotated[list, add_messages]


def host(state):
    return {"dialogue": [model.invoke(state["dialogue"])]}


builder = StateGraph(Quiz)
builder.add_node(host)
builder.add_edge(START, "host")
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    window = []
    for line in ("Lima", "The Nile", "Seven"):
        window.append({"role": "user", "content": line})
        result = graph.invoke({"dialogue": window}, {"configurable": {"thread_id": "quiz"}})
        window.append({"role": "assistant", "content": result["dialogue"][-1].text})
        print(len(window), len(result["dialogue"]))
