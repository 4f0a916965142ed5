"""A florist's order chat."""

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def greet(state):
    return {"messages": [AIMessage("Welcome to the flower shop.")]}


def ask_colour(state):
    return {"messages": [HumanMessage(interrupt("Which colour?"))]}


def wrap(state):
    return {"messages": [AIMessage(f"One {state['messages'][-1].text} bouquet.")]}


builder = StateGraph(MessagesState)
builder.add_sequence([greet, ask_colour, wrap])
builder.add_edge(START, "greet")
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    for line in ("A bouquet, please", "yellow"):
        result = graph.invoke(
            {"messages": [HumanMessage(line)]}, {"configurable": {"thread_id": "till"}}
        )
        print(
            result["__interrupt__"][0].value
            if "__interrupt__" in result
            else result["messages"][-1].text
        )
