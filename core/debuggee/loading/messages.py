"""What the user is told while a program loads, and when it does not."""

from __future__ import annotations

import os
import sys

from graphdbg.core import wording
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
        package = error.name.partition(".")[0]
        advice = f"Install `{package}` for {sys.executable}, or name another with --python."
    elif "install langgraph" in str(error) and is_installed("langgraph.graph"):
        advice = "LangGraph is installed here: leave out --engine native."
    failure = describe_failure(error)
    message = f"{target} could not be loaded.\n{format_failure(failure)}\n{advice}"
    return LoadFailed(message, failure.lines)
