"""A chat endpoint for a bicycle shop."""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from offline_model import ChatOffline


def script(messages, tools):
    known = any("tandem" in each.text for each in messages)
    return AIMessage("A tandem, noted." if known else "Which bicycle do you have?")


model = ChatOffline(script=script)


def mechanic(state):
    return {"messages": [model.invoke(state["messages"])]}


def make_graph():
    builder = StateGraph(MessagesState)
    builder.add_node(mechanic)
    builder.add_edge(START, "mechanic")
    return builder.compile(checkpointer=InMemorySaver())


def handle(session, text):
    result = make_graph().invoke(
        {"messages": [("user", text)]}, {"configurable": {"thread_id": session}}
    )
    return result["messages"][-1].text


if __name__ == "__main__":
    print(handle("customer-17", "I ride a tandem."))
    print(handle("customer-17", "Which chain do I need?"))
