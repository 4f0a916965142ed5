"""What happens in a run, as plain frozen data. Both engines are described in these words.

A *frame* is one graph call, a subgraph's included; a *run* is a root frame with all that is
under it. A *round* is one super-step of one frame, from its checkpoint to its commit, with any
attempts that failed or were interrupted on the way. Frames, runs and rounds are each known by the
id of the moment that began them. A *call* is one that a task makes to a model, a tool, a retriever
or a server; calls are numbered from 1 across the recording.

Recordings store these tuples by position, less any defaults at the end. So add a field only at the
end and with a default, and never change a default.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias

from graphdbg.core.topology import EdgeKind, NodePath


class Inert:
    """The base of every stored value that is not a scalar."""

    __slots__ = ()


if TYPE_CHECKING:
    Value: TypeAlias = Any
else:
    Value = bool | int | float | str | Inert | None

Pairs = tuple[tuple[str, Value], ...]
Phase = Literal["plan", "task_start", "call_start", "call_end", "task_end", "commit", "end"]
CallKind = Literal["model", "tool", "retriever", "http"]
CallSource = Literal["live", "replayed", "edited"]
EffectKind = Literal["interrupt", "stream"]
Ending = Literal["finished", "interrupted", "failed", "abandoned"]
Severity = Literal["error", "warning", "hint"]
SEVERITIES: tuple[Severity, ...] = ("hint", "warning", "error")
"""From the mildest to the gravest."""
MISSED = "not recorded"
"""The `finish` of a call that an offline replay had no reply for."""


class Cause(NamedTuple):
    """Why a task is in a plan."""

    kind: EdgeKind | Literal["goto"]
    source: str = ""
    router: str | None = None
    """Also set for a Send that a router returned."""
    label: str | None = None
    """What the router returned."""


class Choice(NamedTuple):
    """A node that a router or Command named, with the argument if it was a Send."""

    node: str
    sent: bool = False
    arg: Value = None
    timeout: Value = None
    """A Send's own."""


class Task(NamedTuple):
    key: str
    """Unique in its round: the node's name, or `name[2]` for a Send."""
    node: str
    causes: tuple[Cause, ...] = ()
    sent: bool = False
    arg: Value = None
    timeout: Value = None
    """A Send's own."""


class Checkpoint(NamedTuple):
    """A frame between two super-steps."""

    source: Literal["input", "step", "edit", "resume"]
    step: int
    values: Value
    """A dict of the fields that are set."""
    tasks: tuple[Task, ...] = ()
    deferred: tuple[Task, ...] = ()
    joins: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """For each half-filled join, its key and the sources that have arrived."""
    exits: tuple[Cause, ...] = ()
    """The edges to END that were taken."""
    last_step: int | None = None
    holds: bool = False
    """An `interrupt_after` applies here."""
    parent: int | None = None
    """The number of the frame's previous checkpoint."""
    round: int = 0
    """The round that runs this plan. An edit or a resumed call stays in the round it found."""


class Line(NamedTuple):
    """One frame of a traceback."""

    file: str
    number: int
    function: str
    text: str


class Failure(NamedTuple):
    type: str
    message: str
    lines: tuple[Line, ...] = ()
    """The program's own frames, outermost first."""
    names: tuple[str, ...] = ()
    """The missing key or attribute, or the fields that failed validation."""
    cause: str | None = None

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class Question(NamedTuple):
    """An `interrupt()` that waits for an answer."""

    moment: int
    """The `Interrupted` event of the task that asked."""
    id: str
    value: Value


class Finding(NamedTuple):
    rule: str
    severity: Severity
    message: str
    key: str = ""
    """Findings of a rule with the same key are one finding, counted."""
    nodes: tuple[NodePath, ...] = ()
    file: str | None = None
    line: int | None = None
    stops: bool = False
    """Worth stopping a `continue` for, the first time."""
    moment: int | None = None
    """Where its cause is, if that came before it was found."""
    explains: tuple[str, ...] = ()
    """It is the cause of a failure whose text holds any of these."""


class BuildingStep(NamedTuple):
    """A function that was running when a graph was compiled. See `loading.slices`."""

    module: str
    function: str
    goal: str = ""
    """The name of the call in it that led to the graph. With none, all of it is wanted."""
    ordinal: int = 0
    """How many calls of that name come before."""
    values: Value = None
    """A dict of the plain data that it had from outside, by the path that it read."""
    globals: tuple[tuple[tuple[str, ...], str], ...] = ()
    """The same for objects that the program keeps, each as `module:name.attribute`."""


class ProgramEntry(NamedTuple):
    """How a recorded process came by a graph, for another process to do the same."""

    modules: tuple[str, ...]
    """Those to import, in order. The first is the program's."""
    app: str = ""
    """The web application that a server started, or its factory, as `module:name`."""
    env_files: tuple[str, ...] = ()
    """Those that the server read before it imported the program."""
    building: tuple[BuildingStep, ...] = ()
    """For a graph that loading and starting do not make. The innermost function is first."""
    graph: str = ""
    """`module:name`, for a graph that has no identity."""
    had_arguments: bool = False
    """The program is a script, and was given some. They are not kept."""


class RunOrigin(NamedTuple):
    """What made a run, as far as a list of runs and a later fork need to know."""

    test: str = ""
    """The id of the test that was running."""
    program: str = ""
    """A target that would load its graph."""
    config_keys: tuple[str, ...] = ()
    """The names under `configurable` that the call was given. Their values are not kept."""
    had_context: bool = False
    is_async: bool = False
    options: Value = None
    """A dict of the call's limit and static interrupts, if it set any."""
    is_encrypted: bool = False
    """The program encrypts the thread, so the run's values were left out."""
    entry: ProgramEntry | None = None
    context_keys: tuple[str, ...] = ()
    """The names of the context's members. Their values are not kept."""
    context_class: str = ""
    """As `module:qualname`, unless it was a dict."""


class RunStarted(NamedTuple):
    """A graph was called. A call that picks up an unfinished frame starts it a second time."""

    input: Value = None
    thread: str | None = None
    path: NodePath = ()
    parent: int | None = None
    task: str | None = None
    """The task of the parent frame that made the call."""
    ordinal: int = 0
    """How many calls that task had made before."""
    follows: int | None = None
    """The run whose state this one builds on: the thread's previous turn."""
    identity: str = ""
    """Where a root call's graph was compiled, which is how a later process finds it."""
    saver: int | None = None
    """Tells a root call's checkpointer from its process's others. 0 if it has none."""
    unsaved_thread: str | None = None
    """The thread id that a root call was given, though it has no checkpointer."""
    origin: RunOrigin | None = None


class Planned(NamedTuple):
    nodes: tuple[str, ...]


class TaskStarted(NamedTuple):
    task: str
    node: str
    spawned: bool = False
    """It is in no plan: a `@task` call or an error handler. Only then is `input` kept here."""
    input: Value = None


class Routed(NamedTuple):
    task: str | None
    node: str
    router: str
    result: Value
    """With each Send shown as its node's name."""
    choices: tuple[Choice, ...] | None
    """None if the engine rejected the result."""
    assigned: Pairs = ()
    """What the router assigned on its own copy of the state."""


class TaskFinished(NamedTuple):
    task: str
    node: str
    writes: Pairs = ()
    goto: tuple[Choice, ...] = ()
    seconds: float | None = None
    """None if it did not run here: it was cached or stored."""
    spawned: bool = False
    dropped: tuple[str, ...] = ()
    """Returned keys that are not fields."""
    assigned: Pairs = ()
    """What the node assigned on its own copy of the state."""
    mutated: tuple[tuple[str, Value, Value], ...] = ()
    """Field, before and after, for each that was changed in place while the task ran."""
    beside: tuple[str, ...] = ()
    """If anything was mutated, the nodes that ran at the same time and could have done it."""
    returned_input: bool = False
    swallowed: tuple[Value, ...] = ()
    unsaveable: tuple[tuple[str, str], ...] = ()
    left: bool = False
    """It left the subgraph by `Command.PARENT`."""
    ignored: Value = None
    """What it returned, if that was an object with none of the state's fields."""
    shared: Pairs = ()
    """Fields again, where a write turned out to share an object with them."""
    deleted: tuple[str, ...] = ()
    """What the node deleted from its own copy of the state."""
    asked: tuple[Value, ...] = ()
    """On resume, what it gave to each `interrupt()` this time."""
    blocked: tuple[float, Line] | None = None
    """For how many seconds, and where, it kept its event loop from other work."""
    bare: tuple[str, ...] = ()
    """The fields of messages for which it returned bare text. Engines make messages of it."""


class AttemptFailed(NamedTuple):
    """A task raised, and its retry policy runs it again."""

    task: str
    node: str
    failure: Failure
    attempt: int
    """Counted from 1."""


class Usage(NamedTuple):
    """A model call's tokens. Cached ones are part of the input, and reasoning of the output."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


class CallStarted(NamedTuple):
    """A task is about to make a call. A branch that forks while it is open ends it for itself."""

    task: str
    node: str
    number: int
    kind: CallKind
    name: str
    request: Value
    """A dict: a model's `messages` with its tools and settings, or a tool's arguments."""
    depends: Value = None
    """A dict of what else decides the reply, such as a digest of a tool's code."""
    provider: str = ""
    id: str = ""
    """The id by which a model asked for this tool call."""
    thread: int = 0
    """Which of the jobs that its task gave to threads made it. 0 for the task's own code."""
    parent: int | None = None
    """The call that it is a part of."""
    api: str = ""
    """For a raw client, the HTTP API whose JSON the request and the reply are."""
    zone: int = 0
    """The program's offset from UTC in minutes, by which a prompt's own time is known."""
    repeats: int | None = None
    """The same call, as its task made it before it failed and was run again."""
    position: int = 0
    """For a tool, how many tool calls its task had started before it."""
    limit: int = 0
    """The most tokens that the model can be sent, if its profile says."""


class CallEnded(NamedTuple):
    task: str
    node: str
    start: int
    """The moment of its `CallStarted`."""
    reply: Value
    seconds: float
    usage: Usage | None = None
    model: str = ""
    """As the provider named it in the reply."""
    finish: str = ""
    first_token: float | None = None
    """Seconds until a stream's first piece."""
    sizes: tuple[int, ...] = ()
    """The length of each piece of a stream's text."""
    source: CallSource = "live"
    origin: int | None = None
    """The moment at which a reply that is used again first ended a call."""
    reason: str = ""
    """Why it was live, on a branch that replays."""
    nearest: int | None = None
    """The end of the recorded call most like it, or of the one that the user changed."""
    failure: Failure | None = None
    error: Value = None
    """What it takes to raise the failure again."""
    retries: tuple[str, ...] = ()
    """What went wrong with each request that the client then made again."""
    effects: tuple[tuple[EffectKind, Value], ...] = ()
    unfit: str = ""
    """Why its reply cannot stand in for running it."""
    request: Value = None
    """Set if the user had it made with another request."""
    repeated: bool = False
    """A tool ran although the recording has a call of it with the same arguments."""
    missing: tuple[str, ...] = ()
    """The tools before it that ran only in an earlier process, whose memory has gone."""
    ran_graph: bool = False


class Merged(NamedTuple):
    task: str
    node: str
    field: str
    old: Value
    update: Value
    new: Value
    was_set: bool = True
    mutated: bool = False
    """The reducer changed its first argument."""
    batch: tuple[str, ...] = ()
    """All the writers, where the reducer took their updates as one list."""
    update_mutated: bool = False
    """The reducer changed its second argument."""


class Committed(NamedTuple):
    checkpoint: Checkpoint
    ran: tuple[str, ...] = ()
    """The nodes of the step."""
    changed: tuple[str, ...] = ()
    tasks: int = 0


class Interrupted(NamedTuple):
    task: str
    node: str
    questions: Pairs
    """By id. Empty where the task only passes on what a subgraph or `@task` asked."""
    answers: tuple[Value, ...] = ()
    """Those that the task had already been given."""


class Answered(NamedTuple):
    question: int
    value: Value


class Failed(NamedTuple):
    """`task` is None for a failure between tasks, such as a conflict or the recursion limit."""

    task: str | None
    node: str | None
    failure: Failure
    node_returned: bool = False
    returned: Value = None
    """What the node had returned, if the failure came after that."""
    error: Value = None
    """What it takes to raise the failure again."""


class Edited(NamedTuple):
    action: Literal["set", "update", "write", "delete", "goto", "resend", "configure"]
    target: str
    """The path as it would be typed; for `goto`, the nodes. `configure` sets config or context."""
    value: Value = None
    checkpoint: Checkpoint | None = None
    """None for a `write`, and for an edit that waits for the commit."""
    task: str | None = None
    routes: tuple[Routed, ...] = ()
    """The routers that were asked again."""
    changed: tuple[str, ...] = ()


class Printed(NamedTuple):
    task: str | None
    node: str | None
    stream: Literal["stdout", "stderr"]
    text: str


class Streamed(NamedTuple):
    task: str | None
    node: str | None
    message: str
    text: str
    sizes: tuple[int, ...] = ()
    """The length of each token: those that arrive together share one event."""


class StoreItem(NamedTuple):
    """An item of a store, as it was read or written."""

    namespace: tuple[str, ...]
    key: str
    value: Value = None
    """None if there is no such item."""
    created: str = ""
    updated: str = ""
    """ISO times. `created` is left out where it is the same."""
    score: float | None = None


class StoreUsed(NamedTuple):
    """One read or write of a store. With no task, the script or the user made it."""

    task: str | None
    node: str | None
    store: str
    action: Literal["get", "search", "list", "put", "delete"]
    items: tuple[StoreItem, ...] = ()
    source: Literal["real", "session", "edit", "undo"] = "session"
    """`real` if the program's own store answered it, or kept it."""
    call: int | None = None
    """The number of the innermost call that was open."""
    namespace: tuple[str, ...] = ()
    """What a search looked under."""
    options: Value = None
    """A dict of the other arguments that were given."""
    namespaces: tuple[tuple[str, ...], ...] = ()
    """What `list` found."""
    of_graph: bool = False
    """The store is the one that the run's graph was compiled with."""

    @property
    def writes(self) -> bool:
        return self.action in ("put", "delete")


class RunEnded(NamedTuple):
    status: Ending
    failure: Failure | None = None
    questions: tuple[Question, ...] = ()
    focus: int | None = None
    """The innermost frame that failed or was interrupted."""
    returned: bool = False
    """The outcome goes to code of the program's own: its script, or an enclosing node."""


class Exited(NamedTuple):
    """The script that made the graph calls has ended; or a test that made some has failed."""

    failure: Failure | None = None
    returned: bool = False
    """It was a test, so the program goes on."""


Event = (
    RunStarted
    | Planned
    | TaskStarted
    | Routed
    | TaskFinished
    | AttemptFailed
    | CallStarted
    | CallEnded
    | Merged
    | Committed
    | Interrupted
    | Answered
    | Failed
    | Edited
    | Printed
    | Streamed
    | StoreUsed
    | RunEnded
    | Exited
)


if TYPE_CHECKING:
    from typing_extensions import TypeVar

    E = TypeVar("E", bound=Event, default=Event, covariant=True)
else:
    from typing import TypeVar

    E = TypeVar("E")


class Moment(NamedTuple, Generic[E]):
    """An event and its place in the history."""

    id: int
    branch: int
    run: int
    frame: int
    round: int
    """For a subgraph's `RunStarted`, the parent's round. 0 for output, tokens and the store."""
    checkpoint: int | None
    """The number of the frame's latest checkpoint, one that this event makes included."""
    step: int
    graph: int
    """Names the run's topology as it was known then."""
    phase: Phase | None
    """Set where the cursor can stop."""
    time: float
    path: NodePath
    event: E
