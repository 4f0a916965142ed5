"""Ordinary objects: instances of plain Python classes, whose attributes are all that they are.

Anything else is a live resource, which keeps its identity and is display-only.
"""

from __future__ import annotations

import abc
import functools
import itertools
import os
import struct
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

from graphdbg.core.source import is_library

new_identity = itertools.count(int.from_bytes(os.urandom(5)) + 1).__next__
"""A number for one object. Each process starts elsewhere, as several write to one recording."""

_IMMUTABLE_TYPE = 1 << 8
_NEUTRAL = (object, abc.ABC, typing.Generic, typing.Protocol)
_MACHINERY = ("graphdbg", "langgraph", "logging", "unittest", "asyncio", "concurrent", "pathlib")
_RESOURCE = ("__del__", "__enter__", "__aenter__", "get_secret_value")
_LIBRARY_RESOURCE = ("close", "aclose", "invoke", "__next__", "__anext__")

_Function = typing.TypeVar("_Function", bound=Callable[..., Any])

_identities: dict[int, int] = {}
_alive = weakref.WeakValueDictionary[int, Any]()


def cached(function: _Function) -> _Function:
    """For functions of a class. A program can make classes without end, so it is bounded."""
    return typing.cast(_Function, functools.lru_cache(maxsize=4096)(function))


@cached
def is_ordinary(cls: type) -> bool:
    bases = [base for base in cls.__mro__ if base not in _NEUTRAL]
    names = {name for base in bases for name in vars(base)}
    if not bases or names.intersection(_RESOURCE):
        return False
    if is_from_library(cls) and (
        names.intersection(_LIBRARY_RESOURCE)
        or any(str(base.__module__).partition(".")[0] in _MACHINERY for base in bases)
    ):
        return False
    # A proxy answers for another object, and a class written in C has state that no name reaches.
    if any(type(vars(base).get("__dict__")) is property for base in bases) or "__class__" in names:
        return False
    pointers = len(slots_of(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    is_plain = cls.__basicsize__ == object.__basicsize__ + pointers * struct.calcsize("P")
    return is_plain and not any(base.__flags__ & _IMMUTABLE_TYPE for base in bases)


@cached
def is_from_library(cls: type) -> bool:
    """Whether the class, or any that it inherits from, is not the program's own."""
    modules = (sys.modules.get(base.__module__) for base in cls.__mro__ if base not in _NEUTRAL)
    return any(module and not _is_own(module) for module in modules)


@cached
def slots_of(cls: type) -> dict[str, Any]:
    """The descriptor of each slot."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    }


def attributes_of(live: object) -> dict[str, Any]:
    """Read past any `__getattr__` or property."""
    cls = type(live)
    members = object.__getattribute__(live, "__dict__") if cls.__dictoffset__ else {}
    filled = {}
    for name, slot in slots_of(cls).items():
        try:
            filled[name] = slot.__get__(live)
        except AttributeError:
            continue
    return filled | members if filled else members


def set_attribute(live: object, name: str, value: object) -> None:
    """Write past any `__setattr__` or property."""
    if slot := slots_of(type(live)).get(name):
        slot.__set__(live, value)
    else:
        object.__getattribute__(live, "__dict__")[name] = value


def identity_of(live: object) -> int:
    """A number by which `alive` finds the object for as long as it exists; 0 if it cannot."""
    identity = _identities.get(id(live), 0)
    if _alive.get(identity) is not live:
        if not type(live).__weakrefoffset__:
            return 0
        identity = _identities[id(live)] = new_identity()
        _alive[identity] = live
    return identity


alive = _alive.get


class GlobalNames:
    """The objects that the program's modules and their classes hold by name, just now."""

    def __init__(self) -> None:
        self._names: dict[type, dict[int, str]] = {}
        self._spaces = [(f"{name}:", vars(module)) for name, module in own_modules()]

    def of(self, live: object) -> str:
        """Its name, as "module:name" or "module:Class.name"; empty if it has none."""
        cls = type(live)
        if cls not in self._names:
            constants = f"{cls.__module__}:{cls.__qualname__}.", vars(cls)
            self._names[cls] = {
                id(value): prefix + name
                for prefix, space in (*self._spaces, constants)
                for name, value in _instances(cls, dict(space))
            }
        return self._names[cls].get(id(live), "")


def named_object(name: str) -> Any:
    """What a name from `GlobalNames` stands for now, or None. Nothing is imported for it."""
    module, _, path = name.partition(":")
    # A script is __main__ in one process and imported in the next.
    for candidate, holder in own_modules():
        if module == candidate or "__main__" in (module, candidate):
            found: Any = holder
            for part in path.split("."):
                found = getattr(found, "__dict__", {}).get(part)
            if found is not None:
                return found
    return None


def is_used_by_functions(name: str) -> bool:
    """False for a variable that only a script's top level can reach, such as its input."""
    import inspect
    import symtable

    module, _, path = name.partition(":")
    if module != "__main__" or "." in path:
        return True
    try:
        scopes = symtable.symtable(
            inspect.getsource(sys.modules[module]), "", "exec"
        ).get_children()
    except (OSError, TypeError, SyntaxError):
        return True
    for scope in scopes:
        scopes += scope.get_children()
        if path in scope.get_identifiers() and scope.lookup(path).is_global():
            return True
    return False


def own_modules() -> list[tuple[str, types.ModuleType]]:
    """The program's own modules, with its script first so that other names outrank that one's."""
    names = _own_names(len(sys.modules), id(sys.modules.get("__main__")))
    return [(name, module) for name in names if (module := sys.modules.get(name))]


@functools.lru_cache(maxsize=1)
def _own_names(count: int, main: int) -> list[str]:
    names = [name for name, module in list(sys.modules.items()) if _is_own(module)]
    return sorted({*names} - {"__mp_main__"}, key=lambda name: (name != "__main__", name))


def _is_own(module: object) -> bool:
    space = object.__getattribute__(module, "__dict__") if type(module) is types.ModuleType else {}
    package, file = str(space.get("__name__")).partition(".")[0], space.get("__file__")
    if package == "__main__" or not isinstance(file, str):
        return package == "__main__"
    return package != "graphdbg" and not is_library(file)


def _instances(cls: type, space: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    is_instance = map(is_, map(type, space.values()), itertools.repeat(cls))
    return itertools.compress(space.items(), is_instance)
