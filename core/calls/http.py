"""The hooks on HTTP clients.

A request to a model's API is a model call, unless a LangChain model is making it. One for a few
embeddings is the start of a search, and so a retriever's call. Any other is only listed, without
its headers, query or body, and is always made.
"""

from __future__ import annotations

import contextlib
import functools
import json
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any, ClassVar
from urllib.parse import urlsplit

from graphdbg.core.calls import model_apis, wrappers
from graphdbg.core.calls.scope import (
    LEFT_EARLY,
    CallAnswer,
    Caller,
    CallOutcome,
    CallRequest,
    current_caller,
)
from graphdbg.core.calls.settings import is_secret_name, shown_option
from graphdbg.core.events import CallKind
from graphdbg.core.values.scrubbing import learn_from
from graphdbg.core.values.tree import same

_TRACERS = ("langsmith", "otel-", "langfuse")
"""How the user agents of those begin that report on the program, and are no part of it."""
_CONVERSATIONS = ("messages", "input")
_EMBEDDING = ("/embeddings", "/embed")
_MOST_EMBEDDINGS = 16
"""More at once are for an index, and too large to keep."""

_earlier: deque[list[Any]] = deque(maxlen=8)
"""The conversations of the last few requests."""


class HTTPError(Exception):
    """A response with an error status. It is recorded, and never raised."""


def hook_httpx(module: ModuleType) -> None:
    """For `httpx` and `httpx2`. Wrapping the transport that is chosen covers custom ones too."""

    def hook(client: Any) -> None:
        choose = client._transport_for_url

        @functools.wraps(choose)
        def _transport_for_url(self: Any, url: Any) -> Any:
            transport, caller = choose(self, url), current_caller()
            return _Transport(transport, caller) if caller else transport

        client._transport_for_url = _transport_for_url

    hook(module.Client)
    hook(module.AsyncClient)


class _Transport:
    """Stands before the client's own transport for one request."""

    def __init__(self, inner: Any, caller: Caller) -> None:
        self._inner, self._caller = inner, caller

    def handle_request(self, request: Any) -> Any:
        if (call := self._intercepted(request)) is None:
            with self._attempt() as responses:
                responses.append(self._inner.handle_request(request))
            return responses[0]
        answer = call.start()
        with call:
            response = call.result(answer) if answer else self._inner.handle_request(call.request)
        return call.follow(response)

    async def handle_async_request(self, request: Any) -> Any:
        send = self._inner.handle_async_request
        if (call := self._intercepted(request)) is None:
            with self._attempt() as responses:
                responses.append(await send(request))
            return responses[0]
        answer = await call.astart()
        with call:
            response = call.result(answer) if answer else await send(call.request)
        return call.follow(response)

    def _intercepted(self, request: Any) -> _HttpxRequest | None:
        if not _is_listed(self._caller, request.headers):
            return None
        caller, path = self._caller, request.url.path
        if (api := model_apis.api_at(path)) and (body := _body_for_model(request)):
            return _ModelRequest(caller, request, body, api)
        is_in_search = caller.call and caller.call.kind == "retriever"
        if path.endswith(_EMBEDDING) and not is_in_search and (body := _body_for_model(request)):
            texts = body.get("input") or body.get("texts")
            if type(texts) is not list or len(texts) <= _MOST_EMBEDDINGS:
                return _EmbeddingsRequest(caller, request, body)
        return _HttpxRequest(caller, request)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[list[Any]]:
        """A LangChain model's own request, which its client may try several times."""
        call, responses = self._caller.call, list[Any]()
        try:
            yield responses
        except Exception as error:
            if call:
                call.retried(type(error).__name__)
            raise
        if call and responses[0].status_code >= 400:
            call.retried(f"HTTP {responses[0].status_code}")


def _body_for_model(request: Any) -> dict[str, Any] | None:
    try:
        body = json.loads(request.content) if request.method == "POST" else None
    except (ValueError, RuntimeError):  # Not JSON, or not yet read.
        return None
    return body if type(body) is dict and "model" in body else None


def _is_listed(caller: Caller, headers: Any) -> bool:
    if caller.call and caller.call.kind in ("model", "http"):
        return False
    agent = headers.get("User-Agent") or headers.get("user-agent") or ""
    return not str(agent).lower().startswith(_TRACERS)


def _listed(method: str, host: str, port: int | None, path: str) -> CallRequest:
    place = host if port in (None, 80, 443) else f"{host}:{port}"
    return CallRequest("http", host, {"method": method, "host": place, "path": path})


def _status_outcome(status: int) -> CallOutcome:
    return CallOutcome({"status": status}, HTTPError(status) if status >= 400 else None)


class _HttpxRequest(wrappers.Intercepted):
    kind: ClassVar[CallKind] = "http"

    def __init__(self, caller: Caller, request: Any) -> None:
        super().__init__(caller, request, (), {})
        self.request = request

    def describe(self) -> CallRequest:
        url = self.request.url
        return _listed(self.request.method, url.host, url.port, url.path)

    def follow(self, response: Any) -> Any:
        self.call.end(_status_outcome(response.status_code))
        return response


class _KeptRequest(_HttpxRequest):
    """One that is recorded whole. It ends when the program has read the response."""

    def __init__(self, caller: Caller, request: Any, body: Any) -> None:
        super().__init__(caller, request)
        self._body = body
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

    def follow(self, response: Any) -> Any:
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
        return response

    def _outcome_of(self, response: Any, raw: bytes) -> CallOutcome:
        status = response.status_code
        body = self._httpx.Response(status, headers=response.headers, content=raw).content
        if status < 300:
            return self._success(response, body)
        text = body.decode(errors="replace")
        return CallOutcome({"http_status": status, "body": text}, HTTPError(f"{status} {text}"))

    def _success(self, response: Any, body: bytes) -> CallOutcome:
        return CallOutcome({"http_status": response.status_code, "body": body.decode()})


class _EmbeddingsRequest(_KeptRequest):
    kind = "retriever"

    def describe(self) -> CallRequest:
        return CallRequest("retriever", str(self._body["model"]), self._shown(), api="embeddings")


class _ModelRequest(_KeptRequest):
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


def hook_urllib3(module: ModuleType) -> None:
    """For `requests` and boto3."""
    pool = module.HTTPConnectionPool
    pool.urlopen = wrappers.whole(pool.urlopen, _Urllib3Request)


def hook_urllib(module: ModuleType) -> None:
    handler = module.AbstractHTTPHandler
    handler.do_open = wrappers.whole(handler.do_open, _UrllibRequest)


def hook_aiohttp(module: ModuleType) -> None:
    session = module.ClientSession
    session._request = wrappers.awaited(session._request, _AiohttpRequest)


class _PlainRequest(wrappers.Intercepted):
    kind = "http"

    @staticmethod
    def is_call(caller: Caller, owner: Any, named: dict[str, Any]) -> bool:
        headers = named.get("headers")
        return _is_listed(caller, headers if hasattr(headers, "get") else {})

    def outcome(self, result: Any) -> CallOutcome:
        return _status_outcome(result.status)


class _Urllib3Request(_PlainRequest):
    def describe(self) -> CallRequest:
        given = dict(zip(("method", "url"), self.arguments, strict=False)) | self.named
        url, pool = urlsplit(given["url"]), self.owner
        return _listed(given["method"], url.hostname or pool.host, url.port or pool.port, url.path)


class _UrllibRequest(_PlainRequest):
    def describe(self) -> CallRequest:
        request = self.arguments[1]
        url = urlsplit(request.full_url)
        return _listed(request.get_method(), url.hostname or "", url.port, url.path)


class _AiohttpRequest(_PlainRequest):
    def describe(self) -> CallRequest:
        method, given = self.arguments
        url = self.owner._build_url(given)
        return _listed(method.upper(), url.host, url.port, url.path)
