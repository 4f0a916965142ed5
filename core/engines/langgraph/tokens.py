"""Pass on what chat models say.

No model is switched to streaming unless the user asks: a streamed reply can lose its usage or
tool calls, and its metadata differs. A reply that was not streamed is passed on whole.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from graphdbg.core.engines.langgraph.running import RUNNING


class _Listener(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = True
    # This skips only the start of a call, for which the whole prompt would be turned into text.
    ignore_chat_model = True

    def __init__(self) -> None:
        self._streamed: set[UUID] = set()

    def on_llm_new_token(
        self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any
    ) -> None:
        if text := chunk.text if chunk else token:
            self._streamed.add(run_id)
            _report(text, chunk, run_id)

    def on_llm_end(self, response: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id not in self._streamed:
            for generations in response.generations:
                for generation in generations:
                    _report(generation.text, generation, run_id)
        self._streamed.discard(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._streamed.discard(run_id)


class _StreamingListener(_Listener):
    """A model streams, even when it is invoked, if a handler has these two methods."""

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


def _report(text: Any, generation: Any, run_id: UUID) -> None:
    if text and (task := RUNNING.get()):
        message_id = getattr(getattr(generation, "message", None), "id", None)
        task.tap.token(str(text), message_id or str(run_id))


_LISTENERS = {False: _Listener(), True: _StreamingListener()}
_LISTENING: ContextVar[Any] = ContextVar("graphdbg_tokens", default=None)
register_configure_hook(_LISTENING, inheritable=False)


def listen(streams: bool) -> None:
    """Hear every model that is called in this context."""
    _LISTENING.set(_LISTENERS[streams])
