"""What becomes of an exception in graphdbg's own code, where that runs inside a program's call.

Whoever follows the call decides, with an `on_fault`. A debugger lets it be raised. A recorder gives
up the run, and the program goes on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple, cast

OnFault = Callable[[Exception], None]

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


def raise_again(error: Exception) -> None:
    raise error


def guarded(report: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result | None]:
    """Hand what a function raises to the `on_fault` of its first argument, and return None.

    It is for code that only looks. What makes the program's own call must stay outside it, so that
    the program's exceptions pass, and nothing is run twice or left out.
    """

    @functools.wraps(report)
    def guard(*arguments: Any) -> _Result | None:
        try:
            return report(*arguments)
        except Exception as error:
            arguments[0].on_fault(error)
            return None

    return cast("Callable[[*_Arguments], _Result | None]", guard)
