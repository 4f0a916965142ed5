"""The calls that a provider's own client makes through `httpx`, which are recorded whole.

A request to a model's API is a model call. One for a few embeddings is the start of a search, and
so a retriever's call.
"""

from __future__ import annotations

import contextlib
import functools
import json
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

from graphdbg.core.calls import model_apis, wrappers
from graphdbg.core.calls.scope import LEFT_EARLY, CallAnswer, Caller, CallOutcome, CallRequest
from graphdbg.core.calls.settings import is_secret_name, shown_option
from graphdbg.core.faults import guarded
from graphdbg.core.values.scrubbing import learn_from
from graphdbg.core.values.tree import same

_CONVERSATIONS = ("messages", "input")
_EMBEDDING = ("/embeddings", "/embed")
_MOST_EMBEDDINGS = 16
"""More at once are for an index, and too large to keep."""

_earlier: deque[list[Any]] = deque(maxlen=8)
"""The conversations of the last few requests."""


class HTTPError(Exception):
    """A response with an error status. It is recorded, and never raised."""


def call_in(caller: Caller, request: Any) -> KeptRequest | None:
    path = request.url.path
    if (api := model_apis.api_at(path)) and (body := _body_for_model(request)):
        return _ModelRequest(caller, request, body, api)
    is_in_search = caller.call and caller.call.kind == "retriever"
    if path.endswith(_EMBEDDING) and not is_in_search and (body := _body_for_model(request)):
        texts = body.get("input") or body.get("texts")
        if type(texts) is not list or len(texts) <= _MOST_EMBEDDINGS:
            return _EmbeddingsRequest(caller, request, body)
    return None


def _body_for_model(request: Any) -> dict[str, Any] | None:
    try:
        body = json.loads(request.content) if request.method == "POST" else None
    except (ValueError, RuntimeError):  # Not JSON, or not yet read.
        return None
    return body if type(body) is dict and "model" in body else None


class KeptRequest(wrappers.Intercepted):
    """One that is recorded whole. It ends when the program has read the response."""

    def __init__(self, caller: Caller, request: Any, body: Any) -> None:
        super().__init__(caller, request, (), {})
        self.request, self._body = request, body
        self._httpx = sys.modules[type(request).__module__.partition(".")[0]]

    def _shown(self) -> dict[str, Any]:
        learn_from(dict(self.request.headers), depth=0)
        return {
            key: _shared(part) if key in _CONVERSATIONS else shown_option(part)
            for key, part in self._body.items()
            if not is_secret_name(key)
        }

    def amend(self, request: Any) -> None:
        old = self.request
        # What was not edited is sent as it was, with any credentials that are not shown.
        body = self._body | {
            key: part
            for key, part in request.items()
            if not same(shown_option(part), shown_option(self._body.get(key)))
        }
        headers = [pair for pair in old.headers.multi_items() if pair[0] != "content-length"]
        self.request = self._httpx.Request(
            old.method, old.url, headers=headers, json=body, extensions=old.extensions
        )

    def result(self, answer: CallAnswer) -> Any:
        return self._response(answer.reply["http_status"], answer.reply["body"].encode())

    def _response(self, status: int, body: bytes, kind: str = "application/json") -> Any:
        headers = {"content-type": kind, "retry-after-ms": "1"}
        return self._httpx.Response(status, headers=headers, stream=self._httpx.ByteStream(body))

    @guarded
    def follow(self, response: Any) -> None:
        def finish(raw: bytes, error: BaseException | None = None) -> None:
            if error:
                self.call.end(CallOutcome(error=error))
            else:
                self.end(lambda: self._outcome_of(response, raw))

        if response.is_closed:  # A transport that makes its responses in memory.
            finish(response.content)
        else:
            began = self.call.first_token if self._body.get("stream") else lambda: None
            response.stream = _tee_class(self._httpx)(response.stream, began, finish)

    def _outcome_of(self, response: Any, raw: bytes) -> CallOutcome:
        status = response.status_code
        body = self._httpx.Response(status, headers=response.headers, content=raw).content
        if status < 300:
            return self._success(response, body)
        text = body.decode(errors="replace")
        return CallOutcome({"http_status": status, "body": text}, HTTPError(f"{status} {text}"))

    def _success(self, response: Any, body: bytes) -> CallOutcome:
        return CallOutcome({"http_status": response.status_code, "body": body.decode()})


class _EmbeddingsRequest(KeptRequest):
    kind = "retriever"

    def describe(self) -> CallRequest:
        return CallRequest("retriever", str(self._body["model"]), self._shown(), api="embeddings")


class _ModelRequest(KeptRequest):
    """A raw client's call of a model."""

    kind = "model"

    def __init__(self, caller: Caller, request: Any, body: Any, api: model_apis.ModelApi) -> None:
        super().__init__(caller, request, body)
        self._api = api

    def describe(self) -> CallRequest:
        name, api = str(self._body["model"]), self._api
        return CallRequest("model", name, self._shown(), {}, api.name, api.provider)

    def result(self, answer: CallAnswer) -> Any:
        if "http_status" in answer.reply:
            return super().result(answer)
        if not self._body.get("stream"):
            return self._response(200, json.dumps(answer.reply).encode())
        events = model_apis.spell_events(self._api, answer.reply, answer.sizes)
        return self._response(200, b"".join(events), "text/event-stream")

    def _success(self, response: Any, body: bytes) -> CallOutcome:
        api, texts = self._api, list[str]()
        if "event-stream" in response.headers.get("content-type", ""):
            reply, texts = api.join(model_apis.parse_events(body))
        else:
            reply = json.loads(body)
        return CallOutcome(
            reply,
            usage=api.usage(reply["usage"]) if reply.get("usage") else None,
            model=str(reply.get("model") or ""),
            finish=api.finish(reply) or (LEFT_EARLY if self._body.get("stream") else ""),
            sizes=tuple(filter(None, map(len, texts))),
        )


def _shared(conversation: Any) -> Any:
    """With the objects of an earlier request in place of equal ones, which capturing can skip."""
    if type(conversation) is not list:
        return conversation
    for earlier in tuple(_earlier):
        if len(earlier) > 1 and conversation[: len(earlier)] == earlier:
            conversation = earlier + conversation[len(earlier) :]
            break
    _earlier.appendleft(conversation)
    return conversation


@functools.cache
def _tee_class(httpx: Any) -> Any:
    class Tee(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        """A response's body, which is reported once it has been read or left."""

        def __init__(self, stream: Any, began: Any, finish: Any) -> None:
            self._stream, self._began, self._finish = stream, began, finish
            self._pieces: list[bytes] = []

        def __iter__(self) -> Iterator[bytes]:
            with self._reading():
                yield from map(self._keep, self._stream)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with self._reading():
                async for piece in self._stream:
                    yield self._keep(piece)

        def close(self) -> None:
            self._stream.close()
            self._report()

        async def aclose(self) -> None:
            await self._stream.aclose()
            self._report()

        def _keep(self, piece: bytes) -> bytes:
            if not self._pieces:
                self._began()
            self._pieces.append(piece)
            return piece

        @contextlib.contextmanager
        def _reading(self) -> Iterator[None]:
            try:
                yield
            except Exception as error:
                self._report(error)
                raise

        def _report(self, error: BaseException | None = None) -> None:
            finish, self._finish = self._finish, None
            if finish:
                finish(b"".join(self._pieces), error)

    return Tee
