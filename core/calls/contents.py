"""A live value as text, for a digest, with the containers in it through which it could change."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import chain, islice, repeat
from operator import is_
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.calls.code_facts import CodeFacts, code_of, digest, project_file
from graphdbg.core.calls.settings import is_secret_name
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.library_types import LIBRARY_TYPES, library_name
from graphdbg.core.values.objects import attributes_of
from graphdbg.core.values.scrubbing import is_secret_type

DEEPEST = 8
HOOK = "graphdbg_hook"
"""The keyword whose default leads a function that is named as a tool to its hook."""
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_TEXTS = (str, bytes)
_COLLECTIONS: tuple[Any, ...] = (list, tuple, deque, set, frozenset)
_SHORT = 256
_LARGE_BYTES = 2**16
_MOST_ITEMS, _MOST_IN_ALL = 5000, 50_000
"""So many are looked at of one container, and of one value."""


class Speller:
    """Turns a value into text. A subclass says what becomes of the objects that can change."""

    def __init__(self) -> None:
        self.codes: list[CodeFacts] = []
        """Of each function and class that it has met."""

    def spell(self, value: Any, depth: int) -> str:
        cls = type(value)
        if cls in _SCALARS:
            return _long(value) if cls in _TEXTS and len(value) > _SHORT else repr(value)
        if cls is tuple and depth <= DEEPEST and len(value) <= _SHORT:
            return f"({self.spell_all(value, depth)})"
        if issubclass(cls, enum.Enum):
            return repr(value)
        if depth > DEEPEST or is_secret_type(cls) or issubclass(cls, ModuleType):
            return cls.__name__
        if issubclass(cls, FunctionType | type):
            return self.spell_code(value, depth)
        if issubclass(cls, functools.partial):
            return self.spell_all((value.func, value.args, *sorted(value.keywords.items())), depth)
        if cls is MethodType:
            return self.spell_all((value.__func__, value.__self__), depth)
        return self.spell_object(value, depth)

    def spell_all(self, values: Iterable[Any], depth: int) -> str:
        return ",".join([self.spell(value, depth + 1) for value in values])

    def spell_code(self, subject: Any, depth: int) -> str:
        self.codes.append(code := code_of(subject))
        parts = []
        if type(subject) is FunctionType:
            for name, cell in zip(subject.__code__.co_freevars, subject.__closure__ or ()):  # noqa: B905
                with contextlib.suppress(ValueError):  # The variable is not set.
                    if cell.cell_contents is not subject:
                        text = self.spell(cell.cell_contents, depth + 2)
                        parts.append("" if name in code.only_written else text)
            parts.append(self.spell(subject.__defaults__, depth + 2))
            named = (subject.__kwdefaults__ or {}).items()
            parts += [self.spell(value, depth + 2) for name, value in named if name != HOOK]
        return code.digest + ",".join(parts)

    def spell_object(self, value: Any, depth: int) -> str:
        raise NotImplementedError


class Contents(Speller):
    """One look at all that an object holds."""

    def __init__(self, value: Any, depth: int = 0) -> None:
        super().__init__()
        self.value = value
        self.varies = False
        """It is not the same in every thread and context."""
        self._views: list[Any] = []
        self._seen: dict[int, tuple[object, str]] = {}
        self._left, self._is_watched = _MOST_IN_ALL, True
        try:
            self.digest = self.spell(value, depth)
        except Exception:  # Another thread is changing it, or it is a proxy for nothing.
            self.digest = os.urandom(6).hex()
        self._seen.clear()
        self._sizes, self._items = list(map(len, self._views)), list(self._each_item())

    def has_changed(self) -> bool:
        """By identity and in bulk, which is far quicker than another look."""
        return bool(self._views) and (
            list(map(len, self._views)) != self._sizes
            or not all(map(is_, self._each_item(), self._items))
        )

    def spell_object(self, value: Any, depth: int) -> str:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "..."
            self._seen[id(value)] = value, digest(self._members(value, depth))
        return self._seen[id(value)][1]

    def _each_item(self) -> Iterable[Any]:
        return chain.from_iterable(map(islice, self._views, repeat(_MOST_ITEMS)))

    def _members(self, value: Any, depth: int) -> str:
        cls = type(value)
        if issubclass(cls, dict):
            pairs = self._first(dict.items(value), dict.keys(value), dict.values(value))
            return self.spell_all([p for p in pairs if not is_secret_name(str(p[0]))], depth)
        if issubclass(cls, _COLLECTIONS):
            base = next(each for each in _COLLECTIONS if issubclass(cls, each))
            view = value if cls is base else _View(functools.partial(base.__iter__, value))
            if base is not set and base is not frozenset:
                return self.spell_all([len(view), *self._first(view, view)], depth)
            self._first((), view)
            items = list(view) if len(view) <= _MOST_ITEMS else [len(view)]
            return ",".join(sorted(self.spell(item, depth + 1) for item in items))
        if cls is ContextVar or cls is threading.local:
            self.varies = True
            return self.spell(value.get(None) if cls is ContextVar else vars(value), depth)
        if library_name(cls) in LIBRARY_TYPES:
            return self.spell_all(LIBRARY_TYPES[library_name(cls)].split(value), depth)
        if not (is_own(cls) or record_kind(cls)):
            return cls.__name__  # A client, a connection or a lock.
        # A library fills in its own records, as when it gives a message an id.
        was_watched = self._is_watched
        self._is_watched &= (is_own(cls) or cls is SimpleNamespace) and not _is_model(cls)
        text = self._record(value, depth)
        self._is_watched = was_watched
        return text

    def _record(self, value: Any, depth: int) -> str:
        return self.spell_code(type(value), depth) + self._members(self._attributes(value), depth)

    def _attributes(self, value: Any) -> Mapping[str, Any]:
        cls = type(value)
        if cls.__dictoffset__ or not is_own(cls):
            return stored_attributes(value)
        self._first((), _View(lambda: attributes_of(value).values()))
        return attributes_of(value)

    def _first(self, items: Iterable[Any], *views: Any) -> list[Any]:
        if self._left <= 0:
            return []
        self._views += views if self._is_watched else ()
        first = list(islice(items, _MOST_ITEMS))
        self._left -= len(first) + 1
        return first


class DataContents(Contents):
    """Reads no source, so that every global of the project can be looked at."""

    def spell_code(self, subject: Any, depth: int) -> str:
        return str(subject.__qualname__)

    def _members(self, value: Any, depth: int) -> str:
        is_known = library_name(type(value)) in LIBRARY_TYPES
        if is_known and max(sys.getsizeof(value), getattr(value, "nbytes", 0)) > _LARGE_BYTES:
            return str(id(value))  # An array, say, of which only a new one is told.
        return super()._members(value, depth)

    def _record(self, value: Any, depth: int) -> str:
        members = {} if _is_model(type(value)) else self._attributes(value)
        return type(value).__name__ + (self._members(members, depth) if members else "")


class _View:
    """What slots or a subclass of a collection hold now, read without the program's methods."""

    def __init__(self, read: Callable[[], Iterable[Any]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read())

    def __len__(self) -> int:
        return len([*self._read()])


@functools.lru_cache(maxsize=64)
def _long(text: str | bytes) -> str:
    return digest(repr(text))


def _is_model(cls: type) -> bool:
    """A scripted one moves on in its script when any node calls it."""
    return hasattr(cls, "_generate")


def is_own(cls: type) -> bool:
    """Whether it is the project's class, and no library's."""
    return cls.__module__ == "__main__" or bool(project_file(sys.modules.get(cls.__module__)))


def is_namespace(value: Any) -> bool:
    """Whether it is a plain class or object of the project's, which code reads by attribute."""
    cls = value if type(value) is type else type(value)
    if not is_own(cls) or issubclass(cls, dict | list | tuple | set | deque | enum.Enum):
        return False
    return cls is value or bool(cls.__dictoffset__ and not (record_kind(cls) or _is_model(cls)))
