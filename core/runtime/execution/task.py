"""One run of one node in one step, with its retries and its routers.

A task is a coroutine in sync runs too, so that it is written once. There it never suspends, and
the driver runs it to its end in one go.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime import debug_hook, langchain
from graphdbg.core.runtime.building.program import Node, Router
from graphdbg.core.runtime.building.state import Conflict, Values
from graphdbg.core.runtime.checkpoints.savers import as_uuid, id_text
from graphdbg.core.runtime.config import TASK, join_callbacks
from graphdbg.core.runtime.context import CURRENT, ExecutionInfo, Runtime
from graphdbg.core.runtime.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    GraphTimeoutError,
    NodeTimeoutError,
    ParentCommand,
)
from graphdbg.core.runtime.execution import task_reports
from graphdbg.core.runtime.execution.return_values import (
    check_result,
    check_targets,
    read_result,
    read_route,
)
from graphdbg.core.runtime.execution.timeouts import Deadline, call_by
from graphdbg.core.runtime.types import Config, Interrupt
from graphdbg.core.tap import Controller, Restart, Tap, Target, TaskResult, Writes
from graphdbg.core.topology import END

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.loop import Run
    from graphdbg.core.runtime.store import BaseStore


class Task:
    """A node's work in one step: its input, its attempts, its writes and the nodes it chose."""

    # Defaults live on the class, because a task is made for each node of each step.
    send: int | None = None
    """Its place among the step's Sends."""
    tap: Tap | None = None
    input: Any = None
    returned: Any = None
    writes: Writes = ()
    goto: Sequence[Target] = ()
    dropped: Sequence[str] = ()
    targets: Sequence[Target] = ()
    """The nodes that its Command and its routers chose."""
    has_returned = False
    has_routed = False
    finished = False
    error: BaseException | None = None
    answers: Sequence[Any] = ()
    asked = 0
    raised: Sequence[Interrupt] = ()
    attempt = 1
    first_attempt_time = 0.0
    """Set when its `runtime` is first made, which spares other tasks a look at the clock."""
    subgraph_calls = 0
    deadline: Deadline | None = None
    cache_key: Any = None
    chats: Values | None = None
    """Its writes to chats, as they were merged for its routers."""
    _config: Config | None = None
    _namespace: str | None = None

    def __init__(self, run: Run, node: Node, index: int) -> None:
        self.run = run
        self.node = node
        self.index = index

    async def perform(self) -> None:
        """Run the node and its routers. Whatever is raised is left in `error`."""
        run, spec = self.run, self.node.spec
        CURRENT.set(self)
        try:
            if run.shares_config:
                langchain.share_config(self)
                if "messages" in run.modes:
                    langchain.note_given_messages(self)
            if self.tap:
                if run.controller and not await self._take_turn(run.controller):
                    return
                if debug_hook.observer:
                    debug_hook.observer.enter_task(self.tap)
                self.tap.task_started(self.index, self.input)
            while True:
                try:
                    try:
                        if (action := spec.action) is None:
                            returned = self.input
                        elif spec.timeout or run.deadline:
                            returned = await call_by(self._start_timer(), action, self.input, self)
                        elif run.is_async:
                            returned = await action.run(self.input, self)
                        else:
                            returned = action.call(self.input, self)
                    except ParentCommand as leaving:
                        returned = dataclasses.replace(leaving.command, graph=None)
                    self.accept(returned)
                    if self.node.routers:
                        await self.route()
                    break
                except Exception as error:
                    if not await self._prepare_retry(error):
                        raise
            if run.observed:
                self.has_routed = True
                task_reports.finished(self)
            self.finished = True
        except BaseException as error:
            self.fail(error)

    def accept(self, returned: Any) -> None:
        """Take a value as the node's result."""
        program = self.run.program
        self.returned = returned
        self.writes, goto, dropped = read_result(program, self.node, returned)
        self.has_returned = True
        if goto or dropped:
            self.goto, self.dropped = goto, dropped
            if program.strict:
                check_result(program, self.node, goto, dropped)
            self.choose(goto)

    def choose(self, targets: Sequence[Target]) -> None:
        known = self.run.program.targets
        chosen = self.targets = [*self.targets]
        for target in targets:
            if target.node in known and target.node != END:
                chosen.append(target)

    async def route(self) -> None:
        """Ask each router, on the state with this task's writes and none of its siblings'."""
        run, node = self.run, self.node
        program, tap = run.program, run.tap
        for router in node.routers:
            state = self.preview(router)
            if tap:
                tap.routing(self.index if self.tap else None, state)
            if run.deadline:
                result = await call_by(run.deadline, router.action, state, self)
            elif run.is_async and router.action.coroutine:
                result = await router.action.start(state, self)
            else:
                result = router.action.call(state, self)
            targets = None
            try:
                targets = read_route(program, node.name, router, result)
            finally:
                if tap:
                    tap.routed(self.index if self.tap else None, router.name, result, targets)
            if program.strict:
                check_targets(program, router.name, targets)
            self.choose(targets)

    def preview(self, router: Router) -> Any:
        run = self.run
        values = run.values
        if self.writes or run.program.state.ephemeral:
            values = values.copy()
            try:
                run.program.state.merge(values, self.writes)
            except Conflict as conflict:
                raise run.explain(conflict, [self]) from None
            if chats := run.program.state.messages:
                # Copies, because a router may change the lists that it is shown.
                self.chats = {
                    field: values[field].copy()
                    for field, _ in self.writes
                    if field in chats and field in run.values and type(values[field]) is list
                }
        state = router.read(values, run.last_step - run.step - 1)
        if router.sees_result and type(state) is dict and isinstance(self.returned, dict):
            return {**self.returned, **state}
        return state

    def graph_state(self) -> Any:
        """The state as the node would have read it, had it not been sent an argument instead."""
        return self.node.read(self.run.values, self.run.last_step - self.run.step - 1)

    def fail(self, error: BaseException) -> None:
        self.error = error
        if not isinstance(error, GraphBubbleUp | Restart) and isinstance(error, Exception):
            error.add_note(f"In the node `{self.node.name}`, in step {self.run.step + 1}.")
        try:
            task_reports.stopped(self, error)
        except BaseException as raised:
            self.error = raised
        self.run.halt(self.error)

    def ask(self, question: Any) -> Any:
        """What `interrupt()` does."""
        if self.tap:
            self.tap.effect("interrupt", question)
        position = self.asked
        self.asked += 1
        controller = self.run.controller if self.tap else None
        if controller and not controller.answer_counts(self.index, position, question):
            self.answers = self.answers[:position]
            self.run.take_answer()
        if position >= len(self.answers) and (answer := self.run.take_answer()) is not None:
            self.answers = [*self.answers, answer]
        if position < len(self.answers):
            return self.answers[position]
        asked = Interrupt(question, self.interrupt_id(len(self.answers)))
        self.raised = [*self.raised, asked]
        raise GraphInterrupt((asked,))

    def interrupt_id(self, answered: int) -> str:
        return blake2b(f"{self.namespace}|{answered}".encode(), digest_size=16).hexdigest()

    def result(self) -> TaskResult:
        swallowed = [question.value for question in self.raised]
        return TaskResult(self.writes, self.goto, self.returned, self.dropped, False, swallowed)

    @property
    def key(self) -> str:
        """Names it among the tasks of its step."""
        return task_key(self.node.name, self.send)

    @property
    def id(self) -> str:
        return task_id(self.run.checkpoint_id, self.run.namespace, self.run.step, self.key)

    @property
    def namespace(self) -> str:
        if self._namespace is None:
            self._namespace = task_namespace(self.run.namespace, self.node.name, self.id)
        return self._namespace

    @property
    def metadata(self) -> dict[str, Any]:
        run, node = self.run, self.node
        metadata = {
            **run.metadata,
            "langgraph_step": run.step + 1,
            "langgraph_node": node.name,
            "langgraph_triggers": node.trigger_names if self.send is None else ("__pregel_push",),
            "langgraph_path": task_path(node.name, self.send),
            "langgraph_checkpoint_ns": self.namespace,
        }
        return {**metadata, **node.spec.metadata} if node.spec.metadata else metadata

    @property
    def config(self) -> Config:
        if self._config is None:
            given = self.run.config
            config = {
                "recursion_limit": given["recursion_limit"],
                "tags": list(given.get("tags", ())),
                "callbacks": join_callbacks(given.get("callbacks"), langchain.handlers(self)),
                "metadata": self.metadata,
                "configurable": {
                    **given["configurable"],
                    "checkpoint_ns": self.namespace,
                    "checkpoint_id": None,
                    "checkpoint_map": self.run.lineage(),
                    TASK: self,
                },
            }
            if "max_concurrency" in given:
                config["max_concurrency"] = given["max_concurrency"]
            self._config = config
        return self._config

    @property
    def store(self) -> BaseStore | None:
        return self.run.store

    @property
    def runtime(self) -> Runtime[Any]:
        run = self.run
        thread = run.config["configurable"].get("thread_id")
        run_id = str(run.config["run_id"]) if "run_id" in run.config else None
        self.first_attempt_time = self.first_attempt_time or time.time()
        place = id_text(run.checkpoint_id), self.namespace, self.id, thread
        info = ExecutionInfo(*place, self.attempt, run_id, self.first_attempt_time)
        return Runtime(
            context=run.context, store=run.store, stream_writer=self.writer, execution_info=info
        )

    def writer(self, chunk: Any) -> None:
        if self.tap:
            self.tap.effect("stream", chunk)
        self.run.emit("custom", chunk)

    async def _take_turn(self, controller: Controller) -> bool:
        if turn := controller.turn(self.index):
            if self.run.is_async:
                from asyncio import shield, wrap_future

                await shield(wrap_future(turn))
            else:
                turn.result()
        if any(isinstance(error, Restart) for error in self.run.errors):
            return False
        if (answers := controller.answers(self.index)) is not None:
            self.answers = answers
        return True

    def _start_timer(self) -> Deadline:
        deadline, seconds, name = self.run.deadline, self.node.spec.timeout, self.node.name
        if seconds:
            own = Deadline.after(seconds, self.run.clock, lambda _: NodeTimeoutError(name, seconds))
            deadline = own.sooner(deadline)
        assert deadline
        self.deadline = deadline
        return deadline

    async def _prepare_retry(self, error: Exception) -> bool:
        """Wait and start afresh, if the node's policy covers the error."""
        run = self.run
        if isinstance(error, GraphBubbleUp) or (
            run.deadline and isinstance(error, GraphTimeoutError)
        ):
            return False
        policy = next((policy for policy in self.node.spec.retry if policy.covers(error)), None)
        if policy is None or self.attempt >= policy.max_attempts:
            return False
        delay = policy.delay(self.attempt)
        if run.deadline:
            delay = min(delay, max(run.deadline.left, 0))
        if run.is_async:
            from asyncio import sleep

            await sleep(delay)
        else:
            time.sleep(delay)
        if run.deadline and run.deadline.left <= 0:
            raise run.deadline.error(f"`{self.node.name}` was waiting to retry") from error
        if self.tap:
            self.tap.attempt_failed(self.index, error)
        self.attempt += 1
        self.asked, self.has_returned, self.chats = 0, False, None
        self.writes = self.goto = self.dropped = self.targets = self.raised = ()
        return True


def task_key(node: str, send: int | None) -> str:
    return node if send is None else f"{node}:{send}"


def task_id(checkpoint: int, namespace: str, step: int, key: str) -> str:
    """The same each time a checkpoint is resumed, so that a subgraph finds its own again."""
    words = f"{checkpoint} {namespace} {step} {key}".encode(errors="surrogatepass")
    return as_uuid(blake2b(words, digest_size=16).hexdigest())


def task_namespace(namespace: str, node: str, id: str) -> str:
    return f"{namespace}|{node}:{id}" if namespace else f"{node}:{id}"


def task_path(node: str, send: int | None) -> tuple[Any, ...]:
    return ("__pregel_pull", node) if send is None else ("__pregel_push", send, False)
