"""A help desk's chat, for long_chat.py: python help_desk.py MESSAGES TURNS

A turn is a question, two parallel searches, their results in JSON, and an answer in Markdown. A
search has a model grade each passage. To be quick, the middle of the chat is written, not run.
"""

import json
import sys

from chats import Scripted, chance, prose
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

MESSAGES_IN_A_TURN, LAST_TURNS, PASSAGES = 5, 3, 48


def reply_to(message):
    usage = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
    if message.type == "tool":
        points = "".join(f"\n- **{prose(2)}**: {prose(12)}" for _ in range(3))
        text = f"## {prose(3)}\n\n{prose(40)}\n{points}\n\n```\n{prose(6)}\n```"
        return AIMessage(text, usage_metadata=usage)
    ids = [chance.randbytes(12).hex() for _ in range(2)]
    calls = [{"name": "search", "args": {"query": prose(4)}, "id": id} for id in ids]
    return AIMessage("", tool_calls=calls, usage_metadata=usage)


class Clerk(Scripted):
    model: str = "gpt-4o-mini"

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=reply_to(messages[-1]))])


def hits():
    return json.dumps([{"title": prose(4), "text": prose(20)} for _ in range(3)])


@tool
def search(query: str) -> str:
    """Search the manual."""
    for _ in range(PASSAGES):
        Clerk().invoke(f"Is this about {query}? {prose(20)}")
    return hits()


def written_turn():
    yield (question := HumanMessage(prose(15)))
    yield (request := reply_to(question))
    for call in request.tool_calls:
        yield (result := ToolMessage(hits(), name="search", tool_call_id=call["id"]))
    yield reply_to(result)


agent = create_agent(Clerk(), [search], system_prompt=prose(200))

if __name__ == "__main__":
    said, (messages, turns) = [], map(int, sys.argv[1:])
    for turn in range(turns):
        while turn == turns - LAST_TURNS and len(said) < messages - LAST_TURNS * MESSAGES_IN_A_TURN:
            said += written_turn()
        said = agent.invoke({"messages": [*said, ("user", prose(15))]})["messages"]
