"""What the terminal's process and the program's process say to each other, beside requests."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from graphdbg.core.topology import Topology

if TYPE_CHECKING:
    from graphdbg.core.debug.goals import Stop


@dataclass(frozen=True)
class Launch:
    """How to open a program."""

    target: str = ""
    arguments: tuple[str, ...] = ()
    input: Any = None
    config: dict[str, Any] | None = field(default=None, repr=False)
    context: Any = field(default=None, repr=False)
    engine: Literal["auto", "native", "langgraph"] = "auto"
    thread: str | None = None
    checkpoints: str | None = field(default=None, repr=False)
    disabled_rules: frozenset[str] = frozenset()
    stream_tokens: bool = False
    recording: Path = Path()
    graph_only: bool = False
    """Load the graph, and let no call that the script makes run."""
    continues: bool = False
    """The recording exists, and this process takes it over."""
    carried: tuple[Settings, ...] = field(default=(), repr=False)
    through_script: bool = False
    """Find the graph by running the script to its first call, to get that call's settings."""
    console: bool = False
    """Standard input comes from the debugger, not from the terminal."""


class Loaded(NamedTuple):
    """A graph is in hand: found in the program, or called by it."""

    topology: Topology
    engine: str
    title: str
    called: bool = False
    """The script is making the call, so no input is needed."""


class Choices(NamedTuple):
    """The program has several graphs, and waits to be told which."""

    names: tuple[str, ...]


class LoadFailed(NamedTuple):
    message: str


class Opened(NamedTuple):
    """The recording exists."""


class Said(NamedTuple):
    """Output from before the recording began, or after it was closed."""

    stream: Literal["stdout", "stderr"]
    text: str


class Sourced(NamedTuple):
    """A file of the program was loaded, as it was at that modification time."""

    file: str
    modified: int


class Settings(NamedTuple):
    """The config and context of a script's call, for the process that follows this one."""

    run: int
    packed: bytes
    is_whole: bool
    """False if they hold live objects, which only the script itself can make again."""


class WantsLine(NamedTuple):
    """The program is reading standard input."""

    in_run: bool


class Broken(NamedTuple):
    """The program's process has ended, or must."""

    message: str


Notice: TypeAlias = (
    "Loaded | Choices | LoadFailed | Opened | Said | Sourced | Settings | WantsLine | Broken | Stop"
)
