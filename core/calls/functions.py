"""The plain functions that the user names as tools, with `--tool MODULE:FUNCTION`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from graphdbg.core import wording
from graphdbg.core.calls import wrappers
from graphdbg.core.calls.contents import HOOK
from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.calls.scope import CallRequest
from graphdbg.core.errors import Refused
from graphdbg.core.imports import after_import
from graphdbg.core.versions import signature_of


def hook_named_functions(names: Iterable[str]) -> None:
    """Call it once the program has loaded. Refuses a name that is no function of its."""
    for name in names:
        module_name, _, qualname = name.partition(":")
        if module := _loaded(module_name):
            _hook_member(module, qualname)
        elif _can_be_imported(module_name):
            after_import(module_name, functools.partial(_hook_member, name=qualname))
        else:
            raise Refused(f"The tool `{name}` cannot be found: there is no module `{module_name}`.")


def _loaded(name: str) -> ModuleType | None:
    """A script goes by its file's name, whatever it is run as."""
    main = sys.modules.get("__main__")
    is_script = Path(getattr(main, "__file__", None) or "").stem == name.removesuffix(".py")
    return main if is_script else sys.modules.get(name.removesuffix(".py"))


def _can_be_imported(name: str) -> bool:
    try:
        return find_spec(name.partition(".")[0]) is not None
    except (ImportError, ValueError):
        return False


def _hook_member(module: ModuleType, name: str) -> None:
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            hint = wording.suggestion(part, filter(str.isidentifier, dir(found)), "names")
            raise Refused(f"The tool `{name}` is not in `{module.__name__}`. {hint}")
        found = getattr(found, part)
    function = getattr(found, "__func__", found)
    is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if type(function) is FunctionType and not is_generator:
        hook_function(function)
    elif not hasattr(found, "_run"):  # LangChain's tools are followed anyway.
        raise Refused(f"The tool `{name}` must be a function written in Python, that returns.")


def hook_function(function: FunctionType) -> None:
    """Its code is swapped, so that every reference which the program holds leads to the hook."""
    if HOOK in (function.__kwdefaults__ or ()):
        return
    own = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    functools.update_wrapper(own, function)
    vars(own).pop("__wrapped__")
    vars(own).update(vars(function))
    own.__kwdefaults__ = function.__kwdefaults__
    is_async = inspect.iscoroutinefunction(own)
    function.__code__ = _relay_code(len(own.__code__.co_freevars), is_async)
    function.__defaults__, function.__kwdefaults__ = None, {HOOK: as_tool(own)}
    vars(function)["__wrapped__"] = own


def as_tool(function: Any) -> Any:
    """What calls a function, and has that recorded and replayed."""
    wrap = wrappers.awaited if inspect.iscoroutinefunction(function) else wrappers.whole
    hooked = wrap(lambda owner, /, *given, **named: owner.function(*given, **named), _FunctionCall)
    return lambda *given, **named: hooked(_Function(function), *given, **named)


def _relay_code(cells: int, is_async: bool) -> Any:
    """A function's code can be replaced only by code with as many free variables."""
    names = "".join(f"cell{index}," for index in range(cells))
    space: dict[str, Any] = {}
    source = (
        f"def outer({names}):\n"
        f" {'async ' * is_async}def tool(*given, {HOOK}, **named):\n"
        f"  if False: ({names})\n"
        f"  return {'await ' * is_async}{HOOK}(*given, **named)\n"
        " return tool"
    )
    exec(compile(source, "<graphdbg>", "exec"), space)
    return space["outer"](*range(cells)).__code__


@dataclasses.dataclass
class _Function:
    """The owner of one call, so that a function which calls itself makes a call each time."""

    function: Any


class _FunctionCall(wrappers.Intercepted):
    kind = "tool"

    def describe(self) -> CallRequest:
        function, given = self.owner.function, dict(self._bound().arguments)
        digests = Digests()
        code = digests.of((function, given.pop("self", None), given.pop("cls", None)))
        depends = {"code": code, **digests.of_globals()}
        return CallRequest("tool", function.__name__, given, depends, digests=digests)

    def amend(self, request: Any) -> None:
        bound = self._bound()
        bound.arguments.update(request)
        self.arguments, self.named = bound.args, bound.kwargs

    def _bound(self) -> inspect.BoundArguments:
        return signature_of(self.owner.function).bind(*self.arguments, **self.named)
