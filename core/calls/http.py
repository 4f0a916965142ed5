"""The hooks on HTTP clients.

A request is only listed, without its headers, query or body, and is always made. Those to a model's
API are the exception: see `raw_clients`. One that a LangChain model makes is a part of its call.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from graphdbg.core.calls import raw_clients, wrappers
from graphdbg.core.calls.scope import (
    Caller,
    CallOutcome,
    CallRequest,
    current_caller,
)
from graphdbg.core.faults import guarded

_TRACERS = ("langsmith", "otel-", "langfuse")
"""How the user agents of those begin that report on the program, and are no part of it."""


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
        self._inner, self._caller, self.on_fault = inner, caller, caller.on_fault

    def handle_request(self, request: Any) -> Any:
        if (call := self._intercepted(request)) is None:
            with self._attempt() as responses:
                responses.append(self._inner.handle_request(request))
            return responses[0]
        answer = call.start()
        with call:
            response = call.result(answer) if answer else self._inner.handle_request(call.request)
        call.follow(response)
        return response

    async def handle_async_request(self, request: Any) -> Any:
        send = self._inner.handle_async_request
        if (call := self._intercepted(request)) is None:
            with self._attempt() as responses:
                responses.append(await send(request))
            return responses[0]
        answer = await call.astart()
        with call:
            response = call.result(answer) if answer else await send(call.request)
        call.follow(response)
        return response

    @guarded
    def _intercepted(self, request: Any) -> _HttpxRequest | raw_clients.KeptRequest | None:
        if not _is_listed(self._caller, request.headers):
            return None
        return raw_clients.call_in(self._caller, request) or _HttpxRequest(self._caller, request)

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


def _is_listed(caller: Caller, headers: Any) -> bool:
    if caller.call and caller.call.kind in ("model", "http"):
        return False
    agent = headers.get("User-Agent") or headers.get("user-agent") or ""
    return not str(agent).lower().startswith(_TRACERS)


def _listed(method: str, host: str, port: int | None, path: str) -> CallRequest:
    place = host if port in (None, 80, 443) else f"{host}:{port}"
    return CallRequest("http", host, {"method": method, "host": place, "path": path})


def _status_outcome(status: int) -> CallOutcome:
    return CallOutcome({"status": status}, raw_clients.HTTPError(status) if status >= 400 else None)


class _HttpxRequest(wrappers.Intercepted):
    kind = "http"

    def __init__(self, caller: Caller, request: Any) -> None:
        super().__init__(caller, request, (), {})
        self.request = request

    def describe(self) -> CallRequest:
        url = self.request.url
        return _listed(self.request.method, url.host, url.port, url.path)

    @guarded
    def follow(self, response: Any) -> None:
        self.call.end(_status_outcome(response.status_code))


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
        return _listed(method.upper(), url.host or "", url.port, url.path)
