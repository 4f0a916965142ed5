"""Keep the methods that an unknown saver or store adds to its base class's from writing.

No overlay can stand in for such a method, so it is judged by its code and its name:

    it cannot write                         it runs
    it sets up, or is part of a read        it runs, but what would erase is left out
    it saves or closes the whole object     it does nothing: the session's writes are not in there
    any other                               it is refused
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from graphdbg.core.engines.langgraph.savers.survey import Survey

_SETS_UP = re.compile(
    r"_*a?(init|enter|set_?up|migrate|connect|open|ensure|configure|create_(table|index|schema))"
)
_READS = re.compile(
    r"a?(get|list|load|reload|read|find|search|query|fetch|count|has|is|exists|stats|size|ping"
    r"|health|info|describe|all|iter|keys|items|threads?|history|latest|last|client)(_|$)"
)
_ERASES = re.compile(r"_*a?(delete|remove|clear|clean|purge|prune|drop|erase|wipe|reset)", re.I)
_SAVES = re.compile(r"_*a?(save|flush|persist|dump|sync|commit|write)", re.I)
_ENDS = re.compile(r"_*a?(close|exit|del|stop|shutdown|disconnect)_*$")
_OTHER_SPECIALS = re.compile(r"__(?!init_|a?enter|a?exit|del|setitem)\w+__$")
_LIBRARY = tuple(
    f"langgraph.{package}.{kind}"
    for package in ("checkpoint", "store")
    for kind in ("base", "memory", "sqlite", "postgres")
)

_SETTING_UP: ContextVar[tuple[int, ...]] = ContextVar("graphdbg_setting_up", default=())
"""The ids of the objects whose `__init__`, `setup` or the like is running."""


class MethodGuard:
    """Wraps the extra methods of the subclasses of one base class."""

    def __init__(
        self,
        base: type,
        survey_if_exposed: Callable[[Any], Survey | None],
        is_being_read: Callable[[Any], bool],
        refusal: Callable[[str], Exception],
    ) -> None:
        """An object is exposed if the running code is debugged, and nothing protects its data."""
        self._standard = frozenset(dir(base)) - {"__init__"}
        self._survey_if_exposed, self._is_being_read = survey_if_exposed, is_being_read
        self._refusal = refusal

    def covers(self, name: str, method: Any) -> bool:
        if not inspect.isfunction(method) or name in self._standard or _OTHER_SPECIALS.match(name):
            return False
        return not str(method.__module__).startswith(_LIBRARY)

    def wrap(self, name: str, method: Any) -> Any:
        marked = _setting_up(method) if _SETS_UP.match(name) else None

        def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            if marked and (name[0] == "_" or not args):  # `ensure_user(name)` is no setup.
                return marked(owner, *args, **kwargs)
            if self._may_run(owner, name, has_arguments=bool(args or kwargs)):
                return method(owner, *args, **kwargs)
            return asyncio.sleep(0) if inspect.iscoroutinefunction(method) else None

        async def awaited(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await call(owner, *args, **kwargs)

        return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else call)

    def _may_run(self, owner: Any, name: str, has_arguments: bool) -> bool:
        is_helper = id(owner) in _SETTING_UP.get() or self._is_being_read(owner)
        saves_all = (_SAVES.match(name) and not has_arguments) or _ENDS.match(name)
        if is_helper and not (saves_all or _ERASES.match(name)):
            return True
        if (survey := self._survey_if_exposed(owner)) is None:
            return True
        writing = survey.writing_of(owner, name, self._standard, with_helpers=bool(saves_all))
        is_trusted = name[0] == "_" or _READS.match(name) or _ENDS.match(name) or survey.reads(name)
        if writing == "no" or (writing == "maybe" and is_trusted and not _ERASES.match(name)):
            return True
        if is_helper or saves_all:
            return False
        raise self._refusal(f"`{type(owner).__name__}.{name}`")


def is_setting_up(owner: object) -> bool:
    return id(owner) in _SETTING_UP.get()


def _setting_up(method: Any) -> Any:
    @contextmanager
    def marked(owner: Any) -> Iterator[None]:
        token = _SETTING_UP.set((*_SETTING_UP.get(), id(owner)))
        try:
            yield
        finally:
            _SETTING_UP.reset(token)

    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with marked(owner):
            return method(owner, *args, **kwargs)

    async def awaited(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with marked(owner):
            return await method(owner, *args, **kwargs)

    return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else call)
