"""Everything that passes between a session and the program's process.

The session makes *requests*, which are the methods of `Debuggee`, and sends *signals*, which get
no answer. The program sends *notices* whenever it likes. All of them are plain data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, cast

from graphdbg.core.errors import Refused
from graphdbg.core.events import Line
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.paths import Path as StatePath
from graphdbg.core.values.paths import format_path
from graphdbg.core.wording import listing


class ReplayChoices(NamedTuple):
    """What the user has said about replaying calls."""

    live: frozenset[str] = frozenset()
    """Never replayed: names of tools and models, `model`, `tool` or `all`."""
    recorded: frozenset[str] = frozenset()
    """The tools that are replayed without asking."""
    asks: bool = False
    """Whether somebody is there to be asked a `ToolQuestion`."""
    is_offline: bool = False
    """The process is there only to replay recorded runs."""

    def is_live(self, kind: str, name: str) -> bool:
        return not self.live.isdisjoint(("all", kind, name))


class Surroundings(NamedTuple):
    """What a library may read of its process as it is imported."""

    variables: dict[str, str]
    folder: str
    path: list[str]
    arguments: list[str]


class ImportStep(NamedTuple):
    """A top-level statement of the program, and the installed modules that it imported."""

    statement: str
    is_import: bool
    surroundings: Surroundings
    modules: list[str]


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
    only_looks: bool = False
    """No graph will be called, so as little of the script as possible should run."""
    script: ScriptProgress | None = field(default=None, repr=False)
    """How far the script got in the process before this one."""
    env: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The variables that the target's langgraph.json sets."""
    folder: str | None = None
    """Where the program starts, if not where the debugger did."""
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    """Those that the program's process gets over the ones that it inherits."""
    console: bool = False
    """Standard input comes from the debugger, not from the terminal."""
    python: str | None = None
    """The program's interpreter, unless it is to be found."""
    replay: ReplayChoices = field(default_factory=ReplayChoices)
    tools: tuple[str, ...] = ()
    """Plain functions to follow as tools, each as `module:function`."""
    test: str = ""
    """The one test that pytest is to run, so that its first graph call gives the graph."""
    keeps_spare: bool = False
    """Somebody may reload, so a spare process is kept ready."""
    imports_ahead: tuple[ImportStep, ...] | None = field(default=None, repr=False)
    """Makes the process a spare: it takes these steps, and waits for another `Launch`."""


ScriptFate = Literal["", "waits", "serves", "ended"]
"""After a reload, a script `waits` for its first call's result, `serves` again, or has `ended`."""


class Loaded(NamedTuple):
    """A graph is in hand: found in the program, or called by it."""

    topology: Topology
    engine: str
    title: str
    called: bool = False
    """The script is making the call, so no input is needed."""
    script: ScriptFate = ""


class Choices(NamedTuple):
    """The program has several graphs, and waits to be told which."""

    names: tuple[str, ...]


class LoadFailed(NamedTuple):
    """The program could not be loaded."""

    message: str
    lines: tuple[Line, ...] = ()
    """The traceback, if its own code raised."""


class Opened(NamedTuple):
    """The recording's file now exists."""


class EarlyOutput(NamedTuple):
    """Output from before the recording began, or after it was closed."""

    stream: Literal["stdout", "stderr"]
    text: str


class FileLoaded(NamedTuple):
    """A file of the program was loaded, as it was at that modification time."""

    file: str
    modified: int


class Imported(NamedTuple):
    """The program has loaded, and a spare could take these steps ahead of it."""

    steps: tuple[ImportStep, ...]


class SpareUnfit(NamedTuple):
    """A spare would not behave as a new process does, and waits to be ended."""


class Settings(NamedTuple):
    """The config and context of a script's call, for the process that follows this one."""

    run: int
    packed: bytes
    is_whole: bool
    """False if they hold live objects, which only the script itself can make again."""
    statement: int = 0
    """How many of the script's top-level statements could have called a graph by then."""
    building: tuple[Any, ...] = ()
    """The `BuildingStep`s of its graph, with their values as bytes."""


class ScriptProgress(NamedTuple):
    """How far a script has got with its own work, for the process that follows this one."""

    first_run: int | None = None
    is_past: bool = False
    """It has gone on from its first graph call."""
    typed: tuple[bytes, ...] = ()
    """What it read from standard input before that call."""
    is_server: bool = False


class Listening(NamedTuple):
    """The program is a server, and has news: where it listens, or that a request has ended."""

    addresses: tuple[str, ...]


class RunSettings(NamedTuple):
    """A config and a context from the user, for one run. None keeps what it would have had."""

    config: dict[str, Any] | None = None
    context: Any = None


InputKind = Literal["line", "secret", "keys"]
"""`secret`: a line that must not be shown. `keys`: single keys, from a terminal."""


class WantsLine(NamedTuple):
    """The program is reading standard input."""

    in_run: bool
    kind: InputKind = "line"


class ProcessLost(NamedTuple):
    """The program's process has ended, or must."""

    message: str


class Breakpoint(NamedTuple):
    """A place to stop: before or after a node or a call, or where a value changes."""

    number: int
    kind: Literal["before", "after", "watch", "call", "after call"]
    node: NodePath = ()
    path: StatePath = ()
    condition: str | None = None
    hit: int = 1
    """It stops from this hit on, counted along the branch."""
    enabled: bool = True
    call: str = ""
    """The name of a tool or model, or a kind of call. Empty for any."""

    @property
    def place(self) -> str:
        if self.kind == "watch":
            return f"watch {format_path(self.path)}"
        if self.kind in ("call", "after call"):
            return f"break {self.kind} {self.call}".rstrip()
        return f"break {'after ' if self.kind == 'after' else ''}{'/'.join(self.node)}"

    def __str__(self) -> str:
        """The command that sets it."""
        hit = f" hit {self.hit}" if self.hit > 1 else ""
        return self.place + hit + (f" if {self.condition}" if self.condition else "")


GoalKind = Literal["step", "into", "next", "out", "until", "continue", "finish"]
StopKind = Literal["goal", "breakpoint", "finding", "pause", "start", "problem", "question"]


class Goal(NamedTuple):
    """How far a move should go."""

    kind: GoalKind
    """`finish` is `continue` for nobody in particular: failures go to the script unannounced."""
    breakpoints: tuple[Breakpoint, ...] = ()
    frames: tuple[int, ...] = ()
    """The frame that the move began in and those around it, innermost first."""
    task: str | None = None
    """For `out`, the task that encloses that frame."""
    node: NodePath = ()
    call: int | None = None
    """For `into`, the one call whose end will do."""

    @property
    def run(self) -> int | None:
        """The run that the move began in. While that is open, a step stays in it."""
        return self.frames[-1] if self.frames else None


ToolChoice = Literal["recorded", "live"]


class ToolQuestion(NamedTuple):
    """What only the user knows about a tool call that is about to be made or replayed."""

    topic: Literal["repeat", "doubt", "missing"]
    """It was recorded; or it was, but that result may be stale; or others' effects may be gone."""
    tool: str
    call: int
    goal: Goal
    """Where the run was going."""
    reason: str = ""
    missing: tuple[str, ...] = ()

    @property
    def choices(self) -> tuple[ToolChoice, ...]:
        """The first is what happens if the run goes on with no answer."""
        if self.topic == "missing":
            return ("live",)
        return ("recorded", "live") if self.topic == "repeat" else ("live", "recorded")

    @property
    def text(self) -> str:
        if self.topic == "missing":
            return (
                f"`{self.tool}` is about to run live. {listing(self.missing)} ran only in an"
                " earlier process, so anything left in memory then is missing now."
            )
        doubt = f", but {self.reason}" if self.reason else ""
        return (
            f"`{self.tool}` was called like this before{doubt}."
            " Use the recorded result, or run it live?"
        )


class Stop(NamedTuple):
    """Where a move ended, and why."""

    cursor: Cursor
    kind: StopKind = "goal"
    """`start` is that of the recording. A `problem` is a failed condition, edit or process."""
    reason: str = ""
    """Empty where the user simply got what they asked for."""
    breakpoint: int | None = None
    question: ToolQuestion | None = None


class InputField(NamedTuple):
    """One field of the input that a graph takes."""

    name: str
    type: str
    schema: dict[str, Any]
    """JSON Schema, with a `default` if one is declared; empty if any value will do."""
    required: bool = False
    messages: bool = False
    whole: bool = False
    """Its value is the input itself."""


EditAction = Literal["set", "update", "write", "delete"]


class PrintedValue(NamedTuple):
    """The value of an expression, as text and as JSON data."""

    text: str
    value: Any


Notice: TypeAlias = (
    Loaded
    | Choices
    | LoadFailed
    | Opened
    | EarlyOutput
    | FileLoaded
    | Imported
    | SpareUnfit
    | Settings
    | ScriptProgress
    | Listening
    | WantsLine
    | ProcessLost
    | Stop
)


class Pause(NamedTuple):
    """Stop at the next gate."""


class InputLine(NamedTuple):
    """What the program reads next from standard input. Empty for the end of the file."""

    data: bytes


class Choose(NamedTuple):
    """The answer to `Choices`."""

    name: str


class Leave(NamedTuple):
    """The session is over."""


Signal: TypeAlias = Pause | InputLine | Choose | Leave


class Debuggee(Protocol):
    """What a session can ask of the program's process. Any request may raise `Refused`.

    One that takes a `Goal` sets the program running and returns at once; a `Stop` follows.
    """

    def input_fields(self) -> list[InputField]:
        """What to ask the user for, before `start`."""

    def context_fields(self) -> list[InputField]:
        """The same for the run's context."""

    def graphs(self) -> list[Topology]:
        """Those that the program has built so far."""

    def stored_threads(self) -> list[str]:
        """The threads in the launch's checkpoints, or else in the graph's checkpointer."""

    def open_thread(self) -> Cursor:
        """Copy the launch's stored thread into the recording. Returns its end."""

    def start(self, given: Any, goal: Goal, convert: bool, settings: RunSettings) -> None:
        """Call the graph. `convert` makes JSON data into the input's declared types."""

    def new_thread(
        self, at: Cursor, given: Any, source: str, goal: Goal, settings: RunSettings
    ) -> Cursor:
        """Call the cursor's graph on a new thread, with JSON data or an expression's value."""

    def take_over(self, goal: Goal) -> None:
        """The process before this one has ended, so a server may take its port."""

    def turn(self, at: Cursor, source: str, goal: Goal) -> Cursor:
        """Call the graph again on the thread as it stands at the end of a run."""

    def advance(self, at: Cursor, goal: Goal) -> None:
        """Run on from the end of a branch."""

    def aim(self, goal: Goal) -> None:
        """Change the goal of whatever is running."""

    def wake_script(self, goal: Goal) -> int:
        """The script is about to get a line of input. Returns the branch that it writes to."""

    def enter_pdb(self, at: Cursor, goal: Goal) -> Cursor:
        """Run the task that starts at the cursor, under pdb."""

    def seek(self, at: Cursor, goal: Goal, backwards: bool) -> Stop | None:
        """The nearest recorded stop, with conditions evaluated on the program's own classes."""

    def evaluate(self, at: Cursor, source: str) -> PrintedValue:
        """The value of an expression, on copies of the state."""

    def locals(self, at: Cursor) -> list[dict[str, str]]:
        """The variables at each line of the failure at the cursor. They are never stored."""

    def edit(self, at: Cursor, action: EditAction, path: StatePath, source: str) -> Cursor:
        """Record an edit. Like the next three, it returns where the cursor then belongs."""

    def goto(self, at: Cursor, nodes: Sequence[str]) -> Cursor:
        """Replace the plan."""

    def answer(self, at: Cursor, source: str) -> Cursor:
        """Answer the first open question."""

    def rerun(self, at: Cursor, label: str) -> Cursor:
        """Start a branch."""

    def edit_reply(self, start: Cursor, end: int | None, source: str) -> Cursor:
        """Start a branch on which the call at `start` has that reply, in place of `end`'s."""

    def edit_request(
        self, start: Cursor, end: int | None, path: StatePath, source: str, goal: Goal
    ) -> Cursor:
        """Start a branch on which that call is made live, with a part of its request changed."""

    def replay_offline(self, run: int, end: Cursor, goal: Goal) -> Cursor:
        """Run again, on a new branch, the run that ends there. A call that it lacks is a stop."""

    def choose_replay(self, choices: ReplayChoices, trusted: str = "") -> None:
        """A `trusted` tool is replayed on the running branch even where that is in doubt."""

    def check(self, at: Cursor) -> list[str]:
        """Refuse if this code cannot go on from the cursor. Returns the fields that it lacks."""

    def edit_store(
        self, at: Cursor, store: str, address: tuple[tuple[str, ...], str], source: str | None
    ) -> Cursor:
        """Set an item of a store, or with no source remove it."""


class Request(NamedTuple):
    """A call of one of `Debuggee`'s methods."""

    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Response(NamedTuple):
    """What a request returned, or why it was refused."""

    value: Any = None
    refusal: Refused | None = None


_REQUESTS = frozenset(name for name in vars(Debuggee) if not name.startswith("_"))


def dispatch(debuggee: Debuggee, request: Request) -> Any:
    """Carry out a request. Only the protocol's own methods can be reached."""
    if request.name not in _REQUESTS:
        raise Refused(f"`{request.name}` is not a request.")
    return getattr(debuggee, request.name)(*request.arguments, **request.keywords)


def proxy(send: Callable[[Request], Any]) -> Debuggee:
    """A `Debuggee` whose methods hand their call to `send`, and return what it does."""

    def method(name: str) -> Callable[..., Any]:
        return lambda *arguments, **keywords: send(Request(name, arguments, keywords))

    return cast(Debuggee, SimpleNamespace(**{name: method(name) for name in _REQUESTS}))


Message: TypeAlias = Launch | Request | Response | Signal | Notice


class ProgramLink(Protocol):
    """A session's connection to one loaded program: in a child process, or in its own."""

    @property
    def debuggee(self) -> Debuggee: ...

    def signal(self, signal: Signal) -> None: ...

    def close(self, *, at_once: bool = False) -> None:
        """Let the program go. With `at_once`, it gets no time to finish."""


Notify: TypeAlias = Callable[[ProgramLink, Notice], None]
Connect: TypeAlias = Callable[[Launch, Notify], ProgramLink]
