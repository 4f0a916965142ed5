"""The LangChain callback that passes a model's tokens to the `messages` and `events` streams."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from graphdbg.core.events import Streamed
from graphdbg.core.runtime.langchain import stream_message

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task


class TokenRelay(BaseCallbackHandler):
    """Streams what the chat models of one task produce."""

    run_inline = True

    def __init__(self, task: Task) -> None:
        self._task = task
        self._calls: dict[UUID, dict[str, Any]] = {}
        self._streamed: set[UUID] = set()

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, **call: Any
    ) -> None:
        metadata, tags = call.get("metadata") or {}, call.get("tags") or []
        # A subgraph that was handed the node's config has relays of its own.
        if (
            metadata.get("langgraph_checkpoint_ns") == self._task.namespace
            and "nostream" not in tags
        ):
            tags = [tag for tag in tags if not tag.startswith("seq:step")]
            self._calls[run_id] = {**metadata, "tags": tags} if tags else metadata

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **call: Any) -> None:
        message = getattr(call.get("chunk"), "message", None)
        if message is not None and run_id in self._calls:
            stream_message(self._task, message, self._calls[run_id], once=False)
            self._streamed.add(run_id)
            self._stream_event(message)

    def on_llm_end(self, response: Any, *, run_id: UUID, **call: Any) -> None:
        metadata = self._calls.pop(run_id, None)
        if metadata and response.generations and response.generations[0]:
            message = response.generations[0][0].message
            stream_message(self._task, message, metadata, once=True)
            if run_id not in self._streamed:
                self._stream_event(message)

    def _stream_event(self, message: Any) -> None:
        if self._task.run.events and message.text:
            self._task.run.emit("events", Streamed(None, None, message.id, str(message.text)))


class StreamingRelay(TokenRelay):
    """A model streams, even when it is invoked, if a handler has these two methods."""

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter
