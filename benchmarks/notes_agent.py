"""An agent that keeps a note in its store at every turn: `notes_agent.py THREADS TURNS`."""

import sys

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        last = messages[-1]
        call = {"name": "keep", "args": {"note": last.text}, "id": f"call-{len(messages)}"}
        reply = AIMessage(last.text) if last.type == "tool" else AIMessage("", tool_calls=[call])
        reply.usage_metadata = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def keep(note: str) -> str:
    """Keep a note."""
    get_store().put(("notes",), note, {"text": note})
    return f"I have kept {note}."


agent = create_agent(Scripted(), [keep], checkpointer=InMemorySaver(), store=InMemoryStore())


def chat(thread, turns):
    config = {"configurable": {"thread_id": str(thread)}}
    for turn in range(turns):
        agent.invoke({"messages": [("user", f"note {turn} of chat {thread}")]}, config)


if __name__ == "__main__":
    for thread in range(int(sys.argv[1])):
        chat(thread, int(sys.argv[2]))
