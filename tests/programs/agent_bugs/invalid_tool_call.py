"""A secretary that files meeting notes."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from offline_model import ChatOffline


@tool
def file_minutes(title: str, body: str) -> str:
    """File the minutes of a meeting."""
    return "filed"


def script(messages, tools):
    if messages[-1].type == "tool":
        return AIMessage("They are filed.")
    function = {
        "name": "file_minutes",
        "arguments": '{"title": "Budget", "body": "Mo said "no" twice"}',
    }
    return AIMessage(
        "",
        additional_kwargs={
            "tool_calls": [{"id": "call_7", "type": "function", "function": function}]
        },
    )


graph = create_agent(ChatOffline(script=script), [file_minutes])

INPUT = {"messages": [{"role": "user", "content": "File today's minutes."}]}
