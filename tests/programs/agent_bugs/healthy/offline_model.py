"""An offline stand-in for a hosted chat model. It checks each request as hosted ones do."""

from collections.abc import Callable
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool


class BadRequestError(Exception):
    pass


def call(name, **args):
    return {"name": name, "args": args, "id": f"call_{uuid4().hex[:8]}"}


def accept(messages):
    waiting, begun = set(), False
    for place, message in enumerate(messages):
        if message.type == "tool":
            fine = message.tool_call_id in waiting
            waiting.discard(message.tool_call_id)
        else:
            fine = not waiting and not (begun and message.type == "system")
            waiting = {each["id"] for each in getattr(message, "tool_calls", [])}
        begun = begun or message.type != "system"
        if not fine:
            raise BadRequestError(f"Error code: 400 - invalid request at messages.{place}")
    if waiting:
        raise BadRequestError(f"Error code: 400 - invalid request at messages.{len(messages)}")


class ChatOffline(BaseChatModel):
    """`script` is given the messages and the names of the tools offered, and returns the reply."""

    script: Callable

    @property
    def _llm_type(self):
        return "offline"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools], **options)

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **options):
        accept(messages)
        reply = self.script(messages, [each["function"]["name"] for each in tools])
        reply.response_metadata.setdefault(
            "finish_reason", "tool_calls" if reply.tool_calls else "stop"
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])
