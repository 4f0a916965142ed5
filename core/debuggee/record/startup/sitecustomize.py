"""What each Python process runs first under `graphdbg record`, whose PYTHONPATH has this folder.

Any version of Python may run it, and it must leave no trace that the program could trip over.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_DESTINATION = os.environ.get("GRAPHDBG_RECORD")
"""Read now, since the program may clear its environment before it imports a graph library."""


def _load(*path: str) -> "dict[str, object]":
    """Run one of graphdbg's files, which this interpreter may not be able to import."""
    from importlib.machinery import SourceFileLoader

    name = os.path.normpath(os.path.join(_HERE, *path))
    names: dict[str, object] = {"__name__": "graphdbg_startup", "__file__": name}
    exec(SourceFileLoader("graphdbg_startup", name).get_code("graphdbg_startup") or "", names)
    return names


def _start(engine: str) -> None:
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise RuntimeError("it needs Python 3.11 or later")
        if "graphdbg" not in sys.modules:
            _load("..", "..", "boot.py")["import_graphdbg"]()  # type: ignore[operator]
        from graphdbg.core.debuggee.record.process import record_command

        record_command(engine, str(_DESTINATION))
    except Exception as error:
        sys.stderr.write("graphdbg: this process is not recorded: " + str(error) + "\n")


def _step_aside() -> None:
    """Give way to any `sitecustomize` that this one hides."""
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    if _DESTINATION and sys.version_info >= (3, 9):
        _load("..", "libraries.py")["when_imported"](_start)  # type: ignore[operator]
    _step_aside()
