"""A librarian who searches the catalogue."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from offline_model import ChatOffline, call


@tool
def find_book(title: str, branch: str) -> str:
    """Where a book is shelved."""
    return f"{title} is on shelf 4 at {branch}."


def script(messages, tools):
    if "shelf" in messages[-1].text:
        return AIMessage("It is on shelf 4.")
    return AIMessage("One moment.", tool_calls=[call("find_book", title="Tides", library="north")])


graph = create_agent(ChatOffline(script=script), [find_book]).with_config(recursion_limit=25)

INPUT = {"messages": [{"role": "user", "content": "Where is Tides?"}]}
