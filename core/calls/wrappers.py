"""The four ways in which a call is made, sync or async and whole or streamed, written once."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from graphdbg.core.calls.scope import (
    CALLER,
    LEFT_EARLY,
    CallAnswer,
    Caller,
    CallOutcome,
    CallRequest,
    OpenCall,
    current_caller,
)
from graphdbg.core.calls.threads import thread_number
from graphdbg.core.events import CallKind
from graphdbg.core.faults import guarded
from graphdbg.core.versions import signature_of

Function = Callable[..., Any]

_PAUSE_SECONDS = 0.005


class Intercepted:
    """One call of a hooked method. A subclass says what its arguments and its result mean."""

    kind: ClassVar[CallKind]
    call: OpenCall

    def __init__(
        self, caller: Caller, owner: Any, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        self.caller, self.owner, self.arguments, self.named = caller, owner, arguments, named

    @staticmethod
    def is_call(caller: Caller, owner: Any, named: dict[str, Any]) -> bool:
        """False if it is only a part of the call that is under way."""
        return caller.owner is not owner

    def on_fault(self, error: Exception) -> None:
        self.caller.on_fault(error)

    def describe(self) -> CallRequest:
        raise NotImplementedError

    def amend(self, request: Any) -> None:
        """Change the owner or the arguments, so that this request is the one made."""
        raise NotImplementedError

    def outcome(self, result: Any) -> CallOutcome:
        return CallOutcome(result)

    def result(self, answer: CallAnswer) -> Any:
        """What the method returns for a recorded reply."""
        return answer.reply

    def keep(self, piece: Any) -> None:
        """Take note of a piece of a stream, before the program gets it."""
        raise NotImplementedError

    def streamed_outcome(self) -> CallOutcome:
        raise NotImplementedError

    def pieces(self, answer: CallAnswer) -> Iterable[Any]:
        """What the method yields for a recorded reply."""
        raise NotImplementedError

    def start(self) -> CallAnswer | None:
        request = self._request()
        while thread_number() and self.caller.scope.is_early(request):
            time.sleep(_PAUSE_SECONDS)
        if not self._open(request):
            return None
        with self:
            while self.call.is_held():
                time.sleep(_PAUSE_SECONDS)
            return self._answer()

    async def astart(self) -> CallAnswer | None:
        request = self._request()
        while self.caller.scope.is_early(request):
            await sys.modules["asyncio"].sleep(_PAUSE_SECONDS)
        if not self._open(request):
            return None
        with self:
            while self.call.is_held():
                await sys.modules["asyncio"].sleep(_PAUSE_SECONDS)
            return self._answer()

    def make(self, method: Function) -> Any:
        return method(self.owner, *self.arguments, **self.named)

    def end(self, describe: Callable[[], CallOutcome], **changes: Any) -> None:
        try:
            outcome = describe()
        except Exception as problem:
            outcome = CallOutcome(problem)  # An exception is display-only, so it is not replayed.
        self.call.end(outcome._replace(**changes) if changes else outcome)

    def __enter__(self) -> None:
        """Whatever is called from here on is part of this call, which ends if that raises."""
        self._token = CALLER.set(Caller(self.caller.scope, self.call, self.owner))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        CALLER.reset(self._token)
        if error is not None:
            self.call.end(CallOutcome(error=error))

    def _request(self) -> CallRequest:
        try:
            return self.describe()
        except Exception as problem:
            # The program must not fail for it. As above, such a request matches no other.
            return CallRequest(self.kind, type(self.owner).__name__, {"unreadable": problem})

    def _open(self, request: CallRequest) -> CallAnswer | None:
        self.call = self.caller.scope.start(request, self.caller.call, thread_number())
        if self.call.amended is not None:
            with self:
                self.amend(self.call.amended)
        return self.call.answer

    def _answer(self) -> CallAnswer | None:
        self.call.repeat_effects()
        if (answer := self.call.answer) and answer.error:
            raise answer.error
        return answer


Wrap = Callable[[Function, type[Intercepted]], Function]


@guarded
def _intercept(
    caller: Caller, intercepted: type[Intercepted], owner: Any, arguments: Any, named: Any
) -> Intercepted | None:
    if not intercepted.is_call(caller, owner, named):
        return None
    return intercepted(caller, owner, arguments, named)


def whole(method: Function, intercepted: type[Intercepted]) -> Function:
    @functools.wraps(method)
    def hooked(owner: Any, /, *arguments: Any, **named: Any) -> Any:
        caller = current_caller()
        call = _intercept(caller, intercepted, owner, arguments, named) if caller else None
        if call is None:
            return method(owner, *arguments, **named)
        answer = call.start()
        with call:
            result = call.result(answer) if answer else call.make(method)
        call.end(lambda: call.outcome(result))
        return result

    return hooked


def awaited(method: Function, intercepted: type[Intercepted]) -> Function:
    @functools.wraps(method)
    async def hooked(owner: Any, /, *arguments: Any, **named: Any) -> Any:
        caller = current_caller()
        call = _intercept(caller, intercepted, owner, arguments, named) if caller else None
        if call is None:
            return await method(owner, *arguments, **named)
        answer = await call.astart()
        with call:
            result = call.result(answer) if answer else await call.make(method)
        call.end(lambda: call.outcome(result))
        return result

    return hooked


_DONE = object()


def streamed(method: Function, intercepted: type[Intercepted]) -> Function:
    def follow(call: Intercepted) -> Iterator[Any]:
        answer = call.start()
        with call:
            source = iter(call.pieces(answer) if answer else call.make(method))
        while True:
            # Never across a `yield`: the reader's own calls are no part of this one.
            with call:
                piece = next(source, _DONE)
            if piece is _DONE:
                break
            call.keep(piece)
            try:
                yield piece
            except GeneratorExit:
                if hasattr(source, "close"):
                    source.close()
                call.end(call.streamed_outcome, finish=LEFT_EARLY)
                raise
        call.end(call.streamed_outcome)

    return _returning(follow, method, intercepted)


def astreamed(method: Function, intercepted: type[Intercepted]) -> Function:
    async def follow(call: Intercepted) -> AsyncIterator[Any]:
        answer = await call.astart()
        with call:
            source = aiter(_each(call.pieces(answer)) if answer else call.make(method))
        while True:
            with call:
                piece = await anext(source, _DONE)
            if piece is _DONE:
                break
            call.keep(piece)
            try:
                yield piece
            except GeneratorExit:
                call.end(call.streamed_outcome, finish=LEFT_EARLY)
                if hasattr(source, "aclose"):
                    await source.aclose()
                raise
        call.end(call.streamed_outcome)

    return _returning(follow, method, intercepted)


def _returning(follow: Function, method: Function, intercepted: type[Intercepted]) -> Function:
    @functools.wraps(method)
    def hooked(owner: Any, /, *arguments: Any, **named: Any) -> Any:
        caller = current_caller()
        call = _intercept(caller, intercepted, owner, arguments, named) if caller else None
        if call is None:
            return method(owner, *arguments, **named)
        return follow(call)

    return hooked


async def _each(pieces: Iterable[Any]) -> AsyncIterator[Any]:
    for piece in pieces:
        yield piece


def hook_subclasses(base: Any, methods: Mapping[str, Wrap], intercepted: type[Intercepted]) -> None:
    """Wrap the methods of every subclass, present and future.

    One that a class inherits from `base` is left alone: LangChain decides by that whether a model
    can stream, and its own async methods only call the sync ones.
    """

    def hook(cls: Any) -> None:
        for name, wrap in methods.items():
            method = inspect.getattr_static(cls, name, None)
            is_own = inspect.isfunction(method) and method is not vars(base).get(name)
            if is_own and not hasattr(method, "graphdbg_hook"):
                hooked: Any = wrap(method, intercepted)
                hooked.graphdbg_hook = True
                # LangChain reads it at each call, which is slower through a wrapper.
                hooked.__signature__ = signature_of(method)
                setattr(cls, name, hooked)

    own = vars(base).get("__init_subclass__")

    def __init_subclass__(cls: Any, /, **named: Any) -> None:
        (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**named)
        with contextlib.suppress(AttributeError, TypeError):
            hook(cls)

    base.__init_subclass__ = classmethod(__init_subclass__)
    classes = base.__subclasses__()
    for cls in classes:
        hook(cls)
        classes += cls.__subclasses__()
