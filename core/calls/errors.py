"""An exception as data, so that a replayed call can raise what the recorded one did."""

from __future__ import annotations

import sys
from typing import Any

from graphdbg.core.values.capture import capture

_PLAIN = (str, int, float, bool, type(None), dict, list, tuple)


def error_data(error: BaseException) -> dict[str, Any] | None:
    """None if it cannot be made again. A client's error keeps its status, and no header."""
    cls = type(error)
    if not isinstance(error, Exception) or cls.__module__.startswith("pydantic_core"):
        return None
    members = {name: part for name, part in vars(error).items() if type(part) in _PLAIN}
    members.pop("__notes__", None)
    data = {"class": f"{cls.__module__}:{cls.__qualname__}", "args": error.args, "members": members}
    if isinstance(error, OSError) and error.filename:
        second = (None, error.filename2) if error.filename2 else ()  # After Windows' own code.
        data["args"] = (*error.args, error.filename, *second)
    if (status := getattr(vars(error).get("response"), "status_code", None)) is not None:
        data["response"] = type(vars(error)["response"]).__module__.partition(".")[0], status
    return data if capture(data).value.exact else None  # type: ignore[union-attr]


def rebuild_error(data: dict[str, Any]) -> Exception | None:
    """Only a class that is loaded is used, and no constructor of the program's runs."""
    cls = _exception_class(data["class"])
    if cls is None:
        return None
    builtin = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    try:
        error: Any = builtin.__new__(cls, *data["args"])
        builtin.__init__(error, *data["args"])  # type: ignore[misc]
    except TypeError:
        return None
    vars(error).update(data["members"])
    library, status = data.get("response", ("", 0))
    if library in ("httpx", "httpx2") and library in sys.modules:
        httpx = sys.modules[library]
        request = httpx.Request("POST", "http://recorded.invalid")
        response = httpx.Response(status, request=request, json=data["members"].get("body"))
        vars(error).update(request=request, _request=request, response=response)
    elif library == "requests" and library in sys.modules:
        error.response = sys.modules[library].Response()
        error.response.status_code = status
    return error  # type: ignore[no-any-return]


def _exception_class(name: str) -> type[Exception] | None:
    module, _, qualname = name.partition(":")
    classes, alike = [Exception], []
    for cls in classes:
        classes += cls.__subclasses__()
        if cls.__qualname__ == qualname and cls.__module__ == module:
            return cls
        # A script is __main__ in one process, and imported in the next.
        if cls.__qualname__ == qualname and "__main__" in (module, cls.__module__):
            alike.append(cls)
    return alike[-1] if alike else None


def is_control_flow(error: BaseException) -> bool:
    """Whether it is an engine's way to interrupt a graph, or to leave a subgraph."""
    return any(cls.__name__ == "GraphBubbleUp" for cls in type(error).__mro__)
