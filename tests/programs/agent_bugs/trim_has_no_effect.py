"""A language tutor that keeps its conversation short."""

from langchain_core.messages import AIMessage, trim_messages
from langgraph.graph import START, MessagesState, StateGraph
from offline_model import ChatOffline

model = ChatOffline(script=lambda messages, tools: AIMessage(f"Tres bien ({len(messages)})."))


def keep_recent(state):
    return {
        "messages": trim_messages(
            state["messages"], max_tokens=3, token_counter=len, strategy="last", start_on="human"
        )
    }


def tutor(state):
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_sequence([keep_recent, tutor])
builder.add_edge(START, "keep_recent")
graph = builder.compile()

INPUT = {
    "messages": [
        ["user", "Bonjour"],
        ["ai", "Salut"],
        ["user", "Ca va?"],
        ["ai", "Oui"],
        ["user", "Il pleut"],
        ["ai", "Dommage"],
        ["user", "Au revoir"],
    ]
}
