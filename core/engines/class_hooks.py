"""Replace methods of a library's class and of all its subclasses, until an engine is detached."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


def replace(owner: Any, name: str, new: Any, undo: ExitStack) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, new)


def for_each_subclass(base: Any, action: Callable[[type], None], undo: ExitStack) -> None:
    """Those that there are, and those to come."""

    def __init_subclass__(cls: Any, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        action(cls)

    replace(base, "__init_subclass__", classmethod(__init_subclass__), undo)
    classes: list[type] = base.__subclasses__()
    for cls in classes:
        action(cls)
        below: list[type] = cls.__subclasses__()
        classes += [each for each in below if each not in classes]


def own_methods(cls: type, base: type) -> dict[str, Any]:
    """What a subclass of `base` defines, and what it gets from a mixin that is none."""
    owners = {name: each for each in reversed(cls.__mro__) for name in vars(each)}
    return {
        name: vars(owner)[name]
        for name, owner in owners.items()
        if owner is cls or not issubclass(owner, base)
    }
