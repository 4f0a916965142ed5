"""Digests of what a call can read besides its arguments: its code, fields, closure and globals.

What calls do to those themselves must not count, or a tool that fills a cart would never be
replayed: the order of the tool calls stands for it. So a value has the digest that it had when
anything else, such as a node, last changed it. A global counts only once it differs from what the
program's first graph call found, or a task's import left. Until then its source stands for it, in
any process.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.calls.code_facts import (
    CodeFacts,
    Namespace,
    code_of,
    digest,
    holds_data,
    project_file,
    source_of,
)
from graphdbg.core.calls.contents import (
    DEEPEST,
    Contents,
    DataContents,
    Speller,
    is_namespace,
    is_own,
)
from graphdbg.core.calls.settings import is_secret_name

GLOBAL = "global "
"""How the name of each global begins, among the things that a call depends on."""

_REMEMBERED = 1024
_BY_ANY_NAME = frozenset({"getattr", "vars", "__dict__"})

_Names = frozenset[str] | None
"""None stands for any."""
_T = TypeVar("_T", bound="_Shared")

_lock = threading.RLock()
_shared: dict[object, Any] = {}
_at_start: dict[int, tuple[object, dict[str, str]]] = {}
"""By the id of a module's globals, or of a class or object in them: the digests of its data."""
_modules_seen = 0


def remember_program() -> None:
    """Call it as a graph call starts. It takes note of the project's modules that are new."""
    global _modules_seen
    if len(sys.modules) == _modules_seen:
        return
    with _lock:
        _modules_seen = len(sys.modules)
        _remember(os.environ, os.environ)
        for module in list(sys.modules.values()):
            if project_file(module) or module is sys.modules["__main__"]:
                remember_module(module)


def remember_module(module: ModuleType) -> None:
    """Take its globals as they are for those that the program began with, unless it is known."""
    with _lock:
        if file := project_file(module):
            source_of(file)  # Before the user can edit it.
        _remember(vars(module), vars(module))


def _remember(holder: object, space: Namespace, depth: int = 0) -> None:
    if id(holder) in _at_start or depth > DEEPEST:
        return
    key, digests = id(holder), dict[str, str]()
    # The program may count on an object's end, as to close its file.
    is_weak = type(holder).__weakrefoffset__
    forget = functools.partial(_at_start.pop, key)
    _at_start[key] = weakref.ref(holder, forget) if is_weak else holder, digests
    for name in [name for name in list(space) if holds_data(space, name)]:
        with contextlib.suppress(Exception):  # It then counts as changed, for a tool that reads it.
            if is_namespace(value := space.get(name)):
                _remember(value, stored_attributes(value), depth + 1)
            digests[name] = _FirstLook(DataContents).spell_value(value, 0)


class _Shared:
    """Something that calls can read, and may change."""

    digest: str
    """As it was when something other than a call last changed it."""
    users = 0
    """How many calls that can reach it are under way."""

    def catch_up(self) -> None:
        """Take any change for somebody else's."""

    def overlook(self) -> None:
        """Take any change for a call's."""


class _SharedObject(_Shared):
    def __init__(self, value: Any, look: type[Contents]) -> None:
        self.contents = look(value)
        self.digest = self.contents.digest

    def catch_up(self) -> None:
        old = self.contents
        if old.varies or (not self.users and old.has_changed()):
            self.contents = type(old)(old.value)
            self.digest = self.contents.digest

    def overlook(self) -> None:
        if self.contents.has_changed():
            self.contents = type(self.contents)(self.contents.value)


class _SharedName(_Shared):
    """A global or an attribute, which may be given another value."""

    def __init__(self, holder: object, space: Namespace, name: str, look: type[Contents]) -> None:
        self._holder = holder  # Kept alive, since its id is a part of the key.
        self._space, self._name, self._look = space, name, look
        self._value, self._text = space.get(name), ""

    def follow(self, value: Any, text: str) -> None:
        is_a_calls_doing = self.users and value is not self._value
        if text != self._text and not is_a_calls_doing:
            self.digest, self._value, self._text = text, value, text

    def overlook(self) -> None:
        if (value := self._space.get(self._name)) is not self._value:
            self._value, self._text = value, Digests(self._look).spell_value(value, 0)


class Digests(Speller):
    """The digests for one call, which is taken to make any change between `enter` and `leave`."""

    def __init__(self, look: type[Contents] = Contents) -> None:
        super().__init__()
        self._look = look
        self._reached: list[_Shared] = []
        self._entered: list[_Shared] = []
        self._opened: set[int] = set()

    def of(self, value: Any) -> str:
        """Of a setting, or of a function with the values that it has closed over."""
        with _lock:
            return digest(self.spell(value, 0))

    def of_globals(self) -> dict[str, str]:
        """Of those that the code so far reads, and that are not as the program began with them."""
        if not any(code.variables for code in self.codes):
            return {}
        found: dict[str, set[str]] = {}  # Two modules may have one name.
        data, followed = Digests(DataContents), set[tuple[int, str, bool]]()
        data.codes, data._reached = self.codes, self._reached
        with _lock:
            # The list grows by the methods that are used of the objects in them.
            for code in self.codes:
                for space, name in code.variables:
                    is_read = name not in code.only_written
                    if (use := (id(space), name, is_read)) in followed:
                        continue
                    followed.add(use)
                    for holder, key, path, text in data._follow(space, space, name, name):
                        start = _at_start.get(id(holder))
                        if is_read and (start is None or text != start[1].get(key, "None")):
                            found.setdefault(path, set()).add(text)
        return {f"{GLOBAL}`{path}`": digest(str(sorted(found[path]))) for path in sorted(found)}

    def enter(self) -> None:
        with _lock:
            self._entered = self._reached
            for each in self._entered:
                each.users += 1

    def leave(self) -> None:
        with _lock:
            entered, self._entered = self._entered, []
            for each in entered:
                each.users -= 1
                each.overlook()

    def spell_code(self, subject: Any, depth: int) -> str:
        if self._look is DataContents:
            return str(subject.__qualname__)
        return super().spell_code(subject, depth)

    def spell_object(self, value: Any, depth: int) -> str:
        if is_namespace(value) and self._look is Contents:
            parts = [f"{path}={text}" for _, _, path, text in self._attributes(value, "")]
            return ",".join([self.spell_value(value, depth), *parts])
        shared = self._reach((id(value), self._look), lambda: _SharedObject(value, self._look))
        shared.catch_up()
        self.codes += shared.contents.codes
        return shared.digest

    def spell_value(self, value: Any, depth: int) -> str:
        """Less the attributes of a plain object, which are followed one by one."""
        if not is_namespace(value):
            return self.spell(value, depth)
        cls = value if type(value) is type else type(value)
        return cls.__qualname__ if self._look is DataContents else code_of(cls).digest

    def _follow(
        self, holder: object, space: Namespace, name: str, path: str
    ) -> Iterator[tuple[object, str, str, str]]:
        """The holder, name, path and digest of a variable, and of the attributes read of it."""
        if is_secret_name(name):
            return
        key, value = (id(holder), name, self._look), space.get(name)
        shared = self._reach(key, lambda: _SharedName(holder, space, name, self._look))
        shared.follow(value, self.spell_value(value, 0))
        yield holder, name, path, shared.digest
        if is_namespace(value):
            yield from self._attributes(value, path)

    def _attributes(self, value: Any, path: str) -> Iterator[tuple[object, str, str, str]]:
        if id(value) in self._opened or path.count(".") > DEEPEST:
            return
        self._opened.add(id(value))
        cls, space = value if type(value) is type else type(value), stored_attributes(value)
        named, read = self._names_in_use(cls)
        for name in sorted(space if named is None else named.intersection(space)):
            if holds_data(space, name):
                parts = list(self._follow(value, space, name, f"{path}.{name}"))
                yield from parts if read is None or name in read else ()

    def _names_in_use(self, cls: type) -> tuple[_Names, _Names]:
        """Those that the code names and those that it reads, with the class's methods it uses."""
        while True:
            if not self.codes or self.codes[0].names is None:
                return None, None
            named = frozenset[str]().union(*[code.names or () for code in self.codes])
            known = set(map(id, self.codes))
            used = [each for each in _methods(cls) if each[0] in named or each[0].startswith("__")]
            methods = [_code_of_method(*each) for each in used]
            if not (new := [code for code in methods if id(code) not in known]):
                break
            self.codes += new
        if not named.isdisjoint(_BY_ANY_NAME):
            return None, None
        reads = [(code.names or frozenset()) - code.only_written for code in self.codes]
        return named, frozenset[str]().union(*reads)

    def _reach(self, key: object, make: Callable[[], _T]) -> _T:
        shared: _T = _shared.pop(key, None) or make()
        _shared[key] = shared
        if len(_shared) > _REMEMBERED:
            del _shared[next(iter(_shared))]
        self._reached.append(shared)
        return shared


class _FirstLook(Digests):
    """Keeps nothing alive that the program lets go of."""

    def _reach(self, key: object, make: Callable[[], _T]) -> _T:
        return make()


@functools.lru_cache(maxsize=256)
def _methods(cls: type) -> list[tuple[str, FunctionType]]:
    found = []
    for base in filter(is_own, cls.__mro__):
        for name, member in vars(base).items():
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if type(function) is FunctionType and name not in ("__init__", "__annotate_func__"):
                found.append((name, function))
    return found


@functools.lru_cache(maxsize=4096)
def _code_of_method(name: str, function: FunctionType) -> CodeFacts:
    code = code_of(function)
    # One that stands in for missing attributes looks them up in something else.
    is_fallback = name == "__getattr__" and code.names
    return code._replace(names=(code.names or frozenset()) - _BY_ANY_NAME) if is_fallback else code
