"""A scripted chat model, and a way to observe all that an agent does with it."""

import asyncio

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from runtime.programs.observe import plain, thread, unordered

both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


class Replies(BaseChatModel):
    """Gives its replies in turn, raises those that are errors, and keeps what it was asked."""

    replies: list
    requests: list
    model_name: str = "scripted"

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        options = {name: value for name, value in options.items() if value is not None}
        return self.bind(tools=list(map(convert_to_openai_tool, tools)), **options)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = self.replies[len(self.requests)]
        self.requests.append(whole([messages, options]))
        if isinstance(reply, Exception):
            raise reply
        reply = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


def model(*replies, **fields):
    return Replies(replies=list(replies), requests=[], **fields)


def calls(*pairs, first=0):
    """A reply that calls tools, given their names and arguments."""
    asked = [{"name": n, "args": a, "id": f"call-{i}"} for i, (n, a) in enumerate(pairs, first)]
    return AIMessage("", tool_calls=asked)


@tool
def double(n: int) -> int:
    """Double a number."""
    return 2 * n


def whole(value):
    """As `plain`, with all of a message but its id."""
    if isinstance(value, BaseMessage):
        return whole(value.model_dump(exclude={"id"}))
    if isinstance(value, dict):
        return {key: whole(item) for key, item in value.items()}
    return [whole(item) for item in value] if isinstance(value, list | tuple) else plain(value)


def observe(graph, *inputs, is_async=False, **options):
    """For each input: the updates, the states on the way, and the error that ended the call."""

    async def astream(input):
        async for chunk in graph.astream(input, thread(), stream_mode=modes, **options):
            note(*chunk)

    def note(mode, chunk):
        seen[-1][mode].append(whole(chunk))

    modes, seen = ["updates", "values", "custom"], []
    for input in inputs:
        seen.append({mode: [] for mode in modes})
        try:
            if is_async:
                asyncio.run(astream(input))
            else:
                for chunk in graph.stream(input, thread(), stream_mode=modes, **options):
                    note(*chunk)
        except Exception as error:
            seen[-1]["raised"] = type(error).__name__
        seen[-1]["updates"] = unordered(seen[-1]["updates"])
    return seen
