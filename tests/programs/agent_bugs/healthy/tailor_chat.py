"""Several turns on two threads, with a question for the customer and a history that is cut back."""

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from offline_model import ChatOffline

model = ChatOffline(script=lambda messages, tools: AIMessage("Very good."))


class Fitting(MessagesState):
    sizes: dict


def measure(state):
    if state.get("sizes"):
        return {}
    sizes = {part: interrupt(f"Your {part}?") for part in ("waist", "leg")}
    return {"sizes": sizes, "messages": [f"My sizes are {sizes}"]}


def tailor(state):
    return {"messages": [model.invoke([SystemMessage("You are a tailor."), *state["messages"]])]}


def forget(state):
    return {"messages": [RemoveMessage(id=each.id) for each in state["messages"][:-4]]}


builder = StateGraph(Fitting)
builder.add_sequence([measure, tailor, forget])
builder.add_edge(START, "measure")
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    for customer in ("ash", "bo"):
        config = {"configurable": {"thread_id": customer}}
        result = graph.invoke({"messages": [HumanMessage("Trousers, please")]}, config)
        while "__interrupt__" in result:
            result = graph.invoke(Command(resume=32), config)
        for line in ("yes", "yes"):
            result = graph.invoke({"messages": [HumanMessage(line)]}, config)
        print(len(result["messages"]))
