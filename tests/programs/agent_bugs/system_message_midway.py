"""A cookery assistant that knows each cook's diet."""

from langchain_core.messages import AIMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph
from offline_model import ChatOffline

DIETS = {"ines": "no dairy"}
model = ChatOffline(script=lambda messages, tools: AIMessage("Try a lentil stew."))


class Kitchen(MessagesState):
    cook: str
    pantry: list


def recall_diet(state):
    return {"messages": [SystemMessage(f"The cook's diet: {DIETS[state['cook']]}")]}


def check_pantry(state):
    return {"pantry": ["lentils", "onions"]}


def suggest(state):
    prompt = [SystemMessage(f"Suggest a dish from {state['pantry']}."), *state["messages"]]
    return {"messages": [model.invoke(prompt)]}


builder = StateGraph(Kitchen)
builder.add_sequence([recall_diet, check_pantry, suggest])
builder.add_edge(START, "recall_diet")
graph = builder.compile()

INPUT = {"cook": "ines", "messages": [{"role": "user", "content": "What is for supper?"}]}
