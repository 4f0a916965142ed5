"""A function call in a child process.

Graphviz holds the GIL while it works, so a thread would still freeze the screen, and Fontconfig
writes its warnings straight to the terminal.
"""

import asyncio
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")

# -P keeps the user's own modules from shadowing ours.
_COMMAND = (sys.executable, "-P", "-m", "graphdbg.renderers.graph.subprocess_call")


class RenderError(RuntimeError):
    """The child could not draw the graph."""


def call(function: Callable[..., T], *arguments: object) -> T:
    job = pickle.dumps((function, arguments))
    done = subprocess.run(_COMMAND, input=job, capture_output=True)
    return cast(T, _result(done.returncode, done.stdout, done.stderr))


async def call_async(function: Callable[..., T], *arguments: object) -> T:
    """Cancelling this ends the child."""
    pipe = subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*_COMMAND, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, errors = await child.communicate(pickle.dumps((function, arguments)))
    finally:
        if child.returncode is None:
            child.kill()
        status = await child.wait()
    return cast(T, _result(status, output, errors))


def _result(status: int, output: bytes, errors: bytes) -> object:
    if status:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise RenderError(f"Could not draw the graph: {reason or f'exit status {status}'}")
    return pickle.loads(output)


if __name__ == "__main__":
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)
