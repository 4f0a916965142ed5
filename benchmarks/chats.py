"""For each line of input, run a chat of 20 turns, each with a tool call, and print its time.

It knows nothing of what may be recording or tracing it, but waits for either to finish.
"""

import json
import random
import sys
import time

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.tracers.langchain import wait_for_all_tracers
from langgraph.checkpoint.memory import InMemorySaver

TURNS = 20
chance = random.Random(1)
WORDS = json.__doc__.split() + random.__doc__.split()


def prose(words):
    return " ".join(chance.choices(WORDS, k=words))


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        call = {"name": "search", "args": {"query": prose(4)}, "id": chance.randbytes(12).hex()}
        reply = (
            AIMessage(prose(30))
            if messages[-1].type == "tool"
            else AIMessage("", tool_calls=[call])
        )
        reply.usage_metadata = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def search(query: str) -> str:
    """Search the manual."""
    return prose(40)


agent = create_agent(Scripted(), [search], checkpointer=InMemorySaver())


def chat(thread, turns=TURNS):
    for _ in range(turns):
        agent.invoke({"messages": [("user", prose(12))]}, {"configurable": {"thread_id": thread}})


def settle():
    wait_for_all_tracers()
    if recording := sys.modules.get("graphdbg.core.debuggee.record.process"):
        recording.this_process().flush()


if __name__ == "__main__":
    for thread in sys.stdin:
        started = time.process_time()
        chat(thread.strip())
        settle()
        print(time.process_time() - started, flush=True)
