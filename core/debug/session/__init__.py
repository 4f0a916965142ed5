"""The debugger's API. The command language, the screen and `--json` are clients of it.

Whatever can be answered from the recording is. The program is asked only to evaluate, to edit,
and to run on from the end of a branch.
"""

from graphdbg.core.debug.session.moving import Move
from graphdbg.core.debug.session.running import Running
from graphdbg.core.debug.session.stopping import Stopping

__all__ = ["Move", "Session"]


class Session(Running, Stopping):
    """A recording, a cursor in it, and the program that can extend it.

    A method that cannot do what it is asked raises `Refused`, and changes nothing. One that sets
    the program running returns at once: see `wait` and `subscribe`. Call `pause`, `kill` and
    whatever only reads from any thread, and the rest from one thread at a time.
    """
