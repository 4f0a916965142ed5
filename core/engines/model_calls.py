"""The LangChain callback that reports the text of chat models to a tap, on either engine.

No model is switched to streaming unless the user asks: a streamed reply can lose its usage or
tool calls, and its metadata differs. A reply that was not streamed is passed on whole.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from graphdbg.core.tap import Tap


class _Handler(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = True
    # This skips only the start of a call, for which the whole prompt would be turned into text.
    ignore_chat_model = True

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._streamed: set[UUID] = set()

    def on_llm_new_token(
        self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any
    ) -> None:
        if text := chunk.text if chunk else token:
            self._streamed.add(run_id)
            self._report(text, chunk, run_id)

    def on_llm_end(self, response: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id not in self._streamed:
            for generations in response.generations:
                for generation in generations:
                    self._report(generation.text, generation, run_id)
        self._streamed.discard(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._streamed.discard(run_id)

    def _report(self, text: Any, generation: Any, run_id: UUID) -> None:
        if text:
            message_id = getattr(getattr(generation, "message", None), "id", None)
            self._tap.token(str(text), message_id or str(run_id))


class _StreamingHandler(_Handler):
    """A model streams, even when it is invoked, if a handler has these two methods."""

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


_HANDLER: ContextVar[Any] = ContextVar("graphdbg_model_calls", default=None)
register_configure_hook(_HANDLER, inheritable=False)


def report_to(tap: Tap) -> None:
    """Report every model that is called in this context, which is a task's."""
    if not tap.wants_tokens:
        return
    streams = tap.controller and tap.controller.streams
    _HANDLER.set(_StreamingHandler(tap) if streams else _Handler(tap))
