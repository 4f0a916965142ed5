"""A scripted chat model whose stream, like some providers', loses usage and tool calls."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

USAGE = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}


class Scripted(BaseChatModel):
    calls_tools: bool = False

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if self.calls_tools and not isinstance(messages[-1], ToolMessage):
            calls = [{"name": "add", "args": {"a": n, "b": 2}, "id": f"call{n}"} for n in (1, 5)]
            reply = AIMessage("", tool_calls=calls, id="asks", usage_metadata=USAGE)
        else:
            reply = AIMessage("all done", id="reply", usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for text in ("all ", "done"):
            yield ChatGenerationChunk(message=AIMessageChunk(text, id="reply"))
