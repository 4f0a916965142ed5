"""How an engine reports a graph call, and how a debugger steers it.

Each graph call, a subgraph's included, asks the `Watcher` for a `Tap`. With none, the call is
left alone. A tap has listeners, which get reports with live values and decide nothing, and may
have a controller, which decides. Without a controller the call does what it does alone: it uses
the program's own checkpointer, store and cache, on real time, and its stream is not held back.

A controller stops a call by blocking around a report. Async engines report directly, so a stop
freezes the event loop with it.

There is one way to change a run. The controller raises `Restart`, the engine unwinds to the call
that it controls, and starts that again from `Controller.seed()`. Edits, forks, retries, answers to
interrupts and reloaded code are all a seed, which holds nothing particular to an engine:

    while True:
        try:
            load controller.seed(), if there is one
            routed* began              (skipped when the seed resumes)
            for each super-step:
                planned
                for each task, in its own thread or asyncio task:
                    recall, or: turn, task_started, routed*, task_finished|_interrupted|_failed
                merged* committed
            ended
            break
        except Restart as restart:
            if restart.controller is not controller: raise
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from graphdbg.core.clock import REAL_TIME, Clock
from graphdbg.core.faults import OnFault, raise_again

if TYPE_CHECKING:
    from concurrent.futures import Future

    from graphdbg.core.events import EffectKind, Ending

Writes = Sequence[tuple[str, Any]]
"""Updates to fields of the state, in order. An engine's own channels are never among them."""

RETURN = "__return__"
"""The field under which an `@entrypoint` or `@task` reports its result."""

UNSET: Any = type("Unset", (), {"__repr__": lambda self: "UNSET"})()
"""The old value of a field that has none."""


class Target(NamedTuple):
    """A node to run: by name, or by a `Send` with its argument."""

    node: str
    sent: bool = False
    arg: Any = None
    timeout: Any = None
    """A Send's own, as its engine holds it."""


class Snapshot(NamedTuple):
    """All that a graph call holds between two super-steps."""

    step: int
    """The step just committed; 0 for the applied input of a new thread."""
    values: Mapping[str, Any]
    tasks: Sequence[Target]
    """The next plan in the order its writes are reduced: names sorted, then Sends as sent.

    Reports refer to a task by its index here.
    """
    joins: Mapping[str, Sequence[str]]
    """The sources that have arrived, by `Join.key`. A join that put a task in the plan is empty."""
    deferred: Sequence[str]
    """Deferred nodes that were named and wait for the other nodes to finish."""
    last_step: int | None
    """The last step that the recursion limit allows. In a seed, None asks for a new allowance."""


class Seed(NamedTuple):
    """Where a call starts, in place of whatever its checkpointer holds."""

    snapshot: Snapshot
    resumes: bool = True
    """Go on with the snapshot's plan. Otherwise it is the thread so far, and the input applies."""
    hold: bool = False
    """End at once as a static interrupt: an `interrupt_after` has yet to be honoured."""
    approved: bool = False
    """Pass `interrupt_before` in the first step: it has been honoured."""
    was_paused: bool = False
    """It follows an interrupt, so a plain run would have got its values from the checkpointer."""


HANDLER = "error handler"
"""The end of a spawned error handler's key, after `node/`, or `node[index]/` for a Send."""


class Outcome(NamedTuple):
    """What a finished task contributes to its step, beside its fixed and joining edges."""

    writes: Writes
    targets: Sequence[Target]
    """Chosen by its Command and its routers together. END and unknown names may be among them."""
    error: BaseException | None = None
    """It failed, and its error handler has started. Raise this again, for the handler."""


class TaskResult(NamedTuple):
    """A finished task."""

    writes: Writes
    goto: Sequence[Target] = ()
    """What a Command or Send that it returned names, END and unknown names included."""
    returned: Any = None
    """The node's own return value."""
    dropped: Sequence[str] = ()
    """Keys of its update that are not fields."""
    reused: bool = False
    """It did not run: a cache or the checkpointer had it. `goto` then holds its routes too."""
    swallowed: Sequence[Any] = ()
    """The values of `interrupt()` calls that raised, and that the node caught."""
    unsaveable: Sequence[tuple[str, str]] = ()
    """The path of each written value that the program's checkpointer would refuse, and why."""


class Call(NamedTuple):
    """The arguments of one graph call."""

    input: Any = None
    config: Mapping[str, Any] | None = None
    context: Any = None
    thread: str | None = None
    """The thread id, where a checkpointer is in use."""
    nested: bool = False
    remembers: bool = False
    """A subgraph compiled with `checkpointer=True`: it keeps its state between calls."""
    resume: Any = None
    """The `resume` of a Command given as the input."""
    is_async: bool = False
    options: Mapping[str, Any] | None = None
    """Other keyword arguments that shape the run, such as `interrupt_before`."""
    settings: Mapping[str, Any] | None = None
    """`configurable` as its nodes get it: with the graph's own, and that of a chain around it."""


class Restart(BaseException):
    """Unwinds to the call that has this controller; with None, out of every call."""

    def __init__(self, controller: Controller | None) -> None:
        self.controller = controller


class Listener(Protocol):
    """Gets the reports of one graph call. `task` is an index into the latest snapshot's plan.

    The tasks of a step report from their own threads, so reports can overlap.
    """

    def began(self, snapshot: Snapshot, resumed: bool) -> None:
        """The input was applied, or the checkpointer's unfinished run was picked up."""

    def planned(self) -> None:
        """The plan is about to run. Comes before `interrupt_before` and before inputs are built."""

    def spawned(self, key: str, node: str) -> None:
        """A task outside the plan, a `@task` call or an error handler, takes the next index.

        `key` is the same each time the step runs.
        """

    def task_started(self, task: int, input: Any) -> None:
        """Called, like the task's end, in the context that the node and its subgraphs inherit.

        Retries happen between one start and one end.
        """

    def attempt_failed(self, task: int, error: BaseException) -> None:
        """The task raised, and a retry policy is about to run it again."""

    def routing(self, task: int | None, state: Any) -> None:
        """A router is about to be called with `state`. `task` is None for START."""

    def routed(
        self, task: int | None, router: str, result: Any, targets: Sequence[Target] | None
    ) -> None:
        """A router returned. `targets` is None if the engine is about to reject the result."""

    def task_finished(self, task: int, result: TaskResult) -> None:
        """Called before the writes are saved or streamed.

        A reused task is reported here, with no start. A task that a `Command.PARENT` left
        finishes with no writes.
        """

    def task_interrupted(
        self, task: int, questions: Sequence[tuple[str, Any]], answers: Sequence[Any]
    ) -> None:
        """`questions` are (id, value), a subgraph's included; `answers` are those it was given."""

    def task_failed(
        self, task: int, error: BaseException, result: TaskResult | None = None
    ) -> None:
        """The node, its router or the building of its input raised, and no retry is left.

        `result` is there if the node itself had returned.
        """

    def token(self, text: str, message: str) -> None:
        """A chat model produced text, in the context of one of this call's tasks."""

    def effect(self, kind: EffectKind, value: Any) -> None:
        """A task's code is calling `interrupt()`, or writing to the custom stream."""

    def merged(self, tasks: Sequence[int], field: str, old: Any, update: Any, new: Any) -> None:
        """One write was applied, whether or not the field has a reducer.

        Fields come in the order they were first written, each with all its writes. A reducer that
        takes a step's writes as one batch gives one merge: several tasks and a list of updates.
        """

    def committed(self, snapshot: Snapshot, holds: bool) -> None:
        """`holds` says that an `interrupt_after` is about to end the call."""

    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        """The last report, made when no task is running. A `Command.PARENT` counts as finished.

        A stream that its reader closed, or a cancelled call, is abandoned.
        """


ReportKind = Literal[
    "commit", "plan", "task_start", "task_end", "task_halt", "end", "abandon", "detail"
]
"""`commit` includes `began`; `task_halt` is an interrupt or a failure; `detail` is the rest."""


class Controller:
    """Makes the decisions for one debugged graph call. The defaults let it run as written.

    A call that has one uses the program's checkpointer, whose database is never written.
    """

    clock: Clock = REAL_TIME
    """What the call's timeouts are read on."""
    skips_cache = False
    """Its nodes run even if the graph's cache has their results. It is read after each `seed`."""
    is_fork = False
    """graphdbg made this root call, from a seed. What it saves, the script must not find."""
    amended: Call | None = None
    """A root call whose config and context replace the program's. It is read after each `seed`."""
    streams = False
    """Whether chat models that are only invoked should stream, which can alter a reply."""

    def seed(self) -> Seed | None:
        """Asked once before each start."""
        return None

    def found(self, step: int, values: Mapping[str, Any]) -> None:
        """A subgraph that remembers has no seed, and has read this from its checkpointer."""

    def around(self, kind: ReportKind, task: int | None, report: Callable[[], None]) -> None:
        """Makes each report but tokens and effects. It may block, or raise `Restart`."""
        report()

    def recall(self, task: int) -> Outcome | None:
        """What the task did before the restart. Use it, and neither run nor report the task."""
        return None

    def turn(self, task: int) -> Future[None] | None:
        """Something to wait for, or to await, before the task starts."""
        return None

    def answers(self, task: int) -> Sequence[Any] | None:
        """The values for the task's `interrupt()` calls, by position, if the debugger has any."""
        return None

    def answer_counts(self, task: int, position: int, question: Any) -> bool:
        """Asked at each `interrupt()`. If not, drop the answers from there on, and let it raise."""
        return True

    def amend_writes(self, task: int, writes: Writes) -> Writes | None:
        """Writes to use in place of those that the task has just finished with."""
        return None

    def amend_targets(self, task: int) -> Sequence[Target] | None:
        """Asked after writes were amended: where the task goes now, as in an `Outcome`."""
        return None

    def capture_of(self, field: str, value: Any) -> Any:
        """An up-to-date capture of a field about to be saved, if there is one to share."""
        return None


class Tap(NamedTuple):
    """Those who follow one graph call. An engine reports to it as to a single `Listener`."""

    listeners: Sequence[Listener]
    controller: Controller | None = None
    wants_tokens: bool = True
    """If not, the program's models are spared the callback that reports them."""
    on_fault: OnFault = raise_again
    """Gets what is raised as a report is put together."""

    def began(self, snapshot: Snapshot, resumed: bool) -> None:
        self._report("commit", None, "began", snapshot, resumed)

    def planned(self) -> None:
        self._report("plan", None, "planned")

    def spawned(self, key: str, node: str) -> None:
        self._report("detail", None, "spawned", key, node)

    def task_started(self, task: int, input: Any) -> None:
        self._report("task_start", task, "task_started", task, input)
        RUNNING_TASK.set((self, task))

    def attempt_failed(self, task: int, error: BaseException) -> None:
        self._report("detail", None, "attempt_failed", task, error)

    def routing(self, task: int | None, state: Any) -> None:
        self._report("detail", None, "routing", task, state)

    def routed(
        self, task: int | None, router: str, result: Any, targets: Sequence[Target] | None
    ) -> None:
        self._report("detail", None, "routed", task, router, result, targets)

    def task_finished(self, task: int, result: TaskResult) -> None:
        self._report("task_end", task, "task_finished", task, result)

    def task_interrupted(
        self, task: int, questions: Sequence[tuple[str, Any]], answers: Sequence[Any]
    ) -> None:
        self._report("task_halt", task, "task_interrupted", task, questions, answers)

    def task_failed(
        self, task: int, error: BaseException, result: TaskResult | None = None
    ) -> None:
        self._report("task_halt", task, "task_failed", task, error, result)

    def token(self, text: str, message: str) -> None:
        self.tell("token", (text, message))

    def effect(self, kind: EffectKind, value: Any) -> None:
        self.tell("effect", (kind, value))

    def merged(self, tasks: Sequence[int], field: str, old: Any, update: Any, new: Any) -> None:
        self._report("detail", None, "merged", tasks, field, old, update, new)

    def committed(self, snapshot: Snapshot, holds: bool) -> None:
        self._report("commit", None, "committed", snapshot, holds)

    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        self._report("abandon" if status == "abandoned" else "end", None, "ended", status, error)

    def tell(self, method: str, details: tuple[Any, ...]) -> None:
        """Give each listener a report."""
        for listener in self.listeners:
            getattr(listener, method)(*details)

    def _report(self, kind: ReportKind, task: int | None, method: str, *details: Any) -> None:
        if self.controller:
            self.controller.around(kind, task, partial(self.tell, method, details))
        else:
            self.tell(method, details)


RUNNING_TASK: ContextVar[tuple[Tap, int] | None] = ContextVar("graphdbg_tap", default=None)
"""The task whose code is running: the caller of any graph, and the author of any output.

Each task has a context of its own, so it is never reset.
"""


class Watcher(Protocol):
    """Decides which graph calls are followed."""

    def __call__(self, graph: Any, call: Call, /) -> Tap | None:
        """Return the tap for a call of an engine's compiled graph, or None to leave it alone.

        It is called before anything runs, and may raise to prevent the call.
        """


def is_command(value: object) -> bool:
    """By name, since either engine has its own."""
    return type(value).__name__ == "Command"
