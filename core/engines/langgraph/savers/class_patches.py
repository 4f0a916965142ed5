"""Changes to a library's classes, which an `ExitStack` takes back."""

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
    """Call `action` with each subclass that there is, and with each that is defined later."""

    def __init_subclass__(cls: Any, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        action(cls)

    replace(base, "__init_subclass__", classmethod(__init_subclass__), undo)
    classes: list[Any] = base.__subclasses__()
    for cls in classes:
        action(cls)
        classes += [each for each in cls.__subclasses__() if each not in classes]
