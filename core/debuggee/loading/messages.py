"""What the user is told while a program loads, and when it does not."""

from __future__ import annotations

import os
import sys

from graphdbg.core import wording
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.engines import is_installed
from graphdbg.core.engines.interface import EngineError
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import LoadFailed
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.recording.reader import Recording


def say(text: str) -> None:
    """Tell the user something, among the program's output."""
    print(f"graphdbg: {text}", file=sys.stderr)


def lacking_keys(recording: Recording) -> str:
    """Advice, if the recorded process had API keys that this one has not."""
    names = [name for name in recording.about().get("keys", "").split() if name not in os.environ]
    advice = "in its environment, and this process has not. Start graphdbg as it was started."
    return f"The recorded process had {wording.listing(names)} {advice}" if names else ""


def explain(target: str, error: BaseException, advice: str = "") -> LoadFailed:
    """The cause of a failure to load, and the next step."""
    if isinstance(error, LoadError | EngineError):
        return LoadFailed(str(error))
    if isinstance(error, SystemExit):
        how = f"status {error.code}" if isinstance(error.code, int) else f'"{error.code}"'
        return LoadFailed(
            f"{target} exited before calling a graph, with {how}. If it needs arguments, give"
            " them after `--`."
        )
    advice = advice or "Fix it and load the program again."
    if isinstance(error, ModuleNotFoundError) and error.name:
        advice = _advice_on_import(error.name) or advice
    elif "install langgraph" in str(error) and is_installed("langgraph.graph"):
        advice = "LangGraph is installed here: leave out --engine native."
    failure = describe_failure(error)
    message = f"{target} could not be loaded.\n{format_failure(failure)}\n{advice}"
    return LoadFailed(message, failure.lines)


def _advice_on_import(module: str) -> str:
    """Only the last part of the name is missing: what stands before it has been imported."""
    if not (parent := module.rpartition(".")[0]):
        return f"Install `{module}` for {sys.executable}, or name another with --python."
    found = sys.modules.get(parent)
    file = getattr(found, "__file__", None) or next(iter(getattr(found, "__path__", ())), "")
    if file and not is_own(file):
        return (
            f"For {sys.executable}, `{parent}` is installed without `{module}`. That may be a"
            " package of its own, or in another release."
        )
    hides = file and not hasattr(found, "__path__")
    return f"{file} hides the package `{parent}`. Rename it." if hides else ""
