"""A writer and an editor take turns on a slogan."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from offline_model import ChatOffline

model = ChatOffline(script=lambda messages, tools: AIMessage("Bread worth waking for."))


class Brief(MessagesState):
    slogan: str


def copywriter(state):
    reply = model.invoke(state["messages"])
    return {"messages": [reply.content]}


def deliver(state):
    drafts = [each.text for each in state["messages"] if each.type == "ai"]
    return {"slogan": drafts[-1] if drafts else "No slogan yet."}


builder = StateGraph(Brief)
builder.add_sequence([copywriter, deliver])
builder.add_edge(START, "copywriter")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "A slogan for my bakery, please."}]}
