"""A chat written for LangGraph. Where LangGraph is not installed, it runs on the drop-in."""

from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

HOURS = {"saturday": "9 to 1", "sunday": "closed"}


class Desk(MessagesState):
    day: str


def understand(state: Desk) -> dict[str, Any]:
    question = str(state["messages"][-1].content).lower()
    return {"day": next((day for day in HOURS if day in question), "")}


def knows_the_day(state: Desk) -> str:
    return "answer" if state["day"] else "ask"


def answer(state: Desk) -> dict[str, Any]:
    return {"messages": [("ai", f"On {state['day'].title()}: {HOURS[state['day']]}.")]}


def ask(state: Desk) -> dict[str, Any]:
    return {"messages": [("ai", "Do you mean Saturday or Sunday?")]}


builder = StateGraph(Desk).add_node(understand).add_node(answer).add_node(ask)
builder.add_edge(START, "understand")
builder.add_conditional_edges("understand", knows_the_day, ["answer", "ask"])
builder.add_edge("answer", END)
builder.add_edge("ask", END)
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    first: Any = {"messages": [("user", "When is the library open at the weekend?")]}
    print(graph.invoke(first, {"configurable": {"thread_id": "desk"}})["messages"][-1].content)
