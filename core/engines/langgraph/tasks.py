"""One task of a tapped loop: recalled, or run and reported."""

from __future__ import annotations

import asyncio
import concurrent.futures
import dataclasses
import functools
import sys
import traceback
from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from langgraph.channels import UntrackedValue
from langgraph.errors import GraphBubbleUp, GraphInterrupt, InvalidUpdateError, ParentCommand
from langgraph.types import Command, interrupt

from graphdbg.core.engines import model_calls
from graphdbg.core.engines.langgraph import private_api, return_values, seeding
from graphdbg.core.engines.langgraph.running import RUNNING
from graphdbg.core.engines.langgraph.task_effects import question_in, watch_task
from graphdbg.core.faults import guarded
from graphdbg.core.tap import RETURN, UNSET, Restart, TaskResult, Writes
from graphdbg.core.topology import ROOT

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.loop import TappedLoop


def tapped_run(plain: Callable[..., Any], tapped_loop: type[TappedLoop]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def run_with_retry(task: Any, *args: Any, configurable: Any, **kwargs: Any) -> Any:
        run = functools.partial(plain, task, *args, configurable=configurable, **kwargs)
        loop = private_api.loop_of(configurable)
        if not isinstance(loop, tapped_loop):
            return run()
        with loop.unwinding:
            return copy_context().run(_run, TappedTask(loop, task), run)

    return run_with_retry


def _run(task: TappedTask, run: Callable[[], Any]) -> Any:
    if not task.recall():
        if turn := task.turn():
            either = [turn, task.loop.aborted]
            concurrent.futures.wait(either, return_when=concurrent.futures.FIRST_COMPLETED)
        with task:
            run()
    return task.value()


def tapped_arun(plain: Callable[..., Any], tapped_loop: type[TappedLoop]) -> Callable[..., Any]:
    @functools.wraps(plain)
    async def arun_with_retry(task: Any, *args: Any, configurable: Any, **kwargs: Any) -> Any:
        run = functools.partial(plain, task, *args, configurable=configurable, **kwargs)
        loop = private_api.loop_of(configurable)
        if not isinstance(loop, tapped_loop):
            return await run()
        try:
            with loop.unwinding:
                tapped = TappedTask(loop, task)
                # Its own asyncio task gives it its own context, and lets a restart cancel it.
                runner = asyncio.create_task(_arun(tapped, run), name=task.name)
                loop.runners.add(runner)
                runner.add_done_callback(loop.runners.discard)
                return await runner
        except Restart:
            if is_call(task):
                # asyncio complains of an exception in a future that nobody awaits any more.
                raise asyncio.CancelledError from None
            raise

    return arun_with_retry


async def _arun(task: TappedTask, run: Callable[[], Any]) -> Any:
    with task.loop.unwinding:
        if not task.recall():
            if turn := task.turn():
                await asyncio.shield(asyncio.wrap_future(turn))
            with task:
                await run()
    return task.value()


def is_call(task: Any) -> bool:
    """Whether it is a `@task` call."""
    return task.path[-1] is True


class TappedTask:
    """A LangGraph task whose call has a tap. As a context manager it reports its start and end."""

    def __init__(self, loop: TappedLoop, task: Any) -> None:
        self.loop, self.task = loop, task
        self.tap, self._controller, self._channel_map = loop.tap, loop.controller, loop.channel_map
        self.on_fault = loop.on_fault
        self.index = loop.index_of(task)
        """None in the hidden step that applies the input."""
        self.returned: Any = UNSET
        self._asked: list[Any] = []

    @property
    def _scratchpad(self) -> Any:
        return self.task.config[private_api.CONF][private_api.SCRATCHPAD]

    def value(self) -> Any:
        """The result for whoever called a `@task`."""
        for name, value in self.task.writes:
            if name == RETURN:
                return value
        return None

    def recall(self) -> bool:
        self.loop.check()
        if self.index is None or self._controller is None:
            return False
        if (outcome := self._controller.recall(self.index)) is None:
            return False
        if outcome.error:
            raise outcome.error
        self.task.writes.clear()
        if not is_call(self.task):
            self.task.writes.extend(
                self._channel_map.control_writes(self.task.name, outcome.targets)
            )
        seed = self.loop.call.seed
        was_saved = seed is not None and seed.was_paused
        self._replace(seeding.saved(self.loop, outcome.writes) if was_saved else outcome.writes)
        self.loop.recalled.add(self.task.id)
        return True

    def reuse(self) -> None:
        """Report a task whose writes came from the cache or the checkpointer."""
        if self.index is None or self.recall():
            return
        error = next((value for name, value in self.task.writes if name == private_api.ERROR), None)
        if error is None:
            writes, targets, _ = self._channel_map.outcome(self.task.name, self.task.writes)
            self._finish(TaskResult(writes, targets, reused=True))
        else:
            error = error if isinstance(error, BaseException) else Exception(error)
            self.tap.task_failed(self.index, error)

    def turn(self) -> concurrent.futures.Future[None] | None:
        if self.index is None or self._controller is None:
            return None
        return self._controller.turn(self.index)

    @guarded
    def __enter__(self) -> None:
        self.loop.check()
        RUNNING.set(self)
        model_calls.report_to(self.tap)
        if self.index is not None:
            if self._controller:
                self._give_answers(self._controller.answers(self.index))
            self._watch_interrupts()
            watch_task(self.task, self.tap, self.index)
            self.tap.task_started(self.index, self.task.input)

    @guarded
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.index is None or isinstance(error, Restart | asyncio.CancelledError):
            return
        if error is None:
            self._finish(self._result())
            return
        self.loop.check()
        if isinstance(error, ParentCommand):
            # LangGraph has by now put the parent's namespace in place of `Command.PARENT`.
            command = dataclasses.replace(error.args[0], graph=Command.PARENT)
            self.tap.task_finished(self.index, TaskResult((), returned=command))
        elif isinstance(error, GraphBubbleUp):
            raised = error.args[0] if isinstance(error, GraphInterrupt) else ()
            questions = [(question.id, question.value) for question in raised]
            self.tap.task_interrupted(self.index, questions, list(self._scratchpad.resume))
        else:
            result = self._result() if self._had_returned(error) else None
            self.tap.task_failed(self.index, error, result)

    def note_interrupts(self, raised: Any) -> None:
        """A subgraph's questions are on their way up through the node, which may catch them."""
        self._asked.extend(question.value for question in raised)

    def _give_answers(self, answers: Any) -> None:
        if answers is None:
            return
        if len(answers) > len(self._scratchpad.resume):
            # They include the one that this call was resumed with, which must not be used twice.
            self._scratchpad.get_null_resume(True)
        self._scratchpad.resume[:] = answers
        scratchpad, count = self._scratchpad, self._scratchpad.interrupt_counter

        def count_and_compare() -> int:
            assert self._controller
            assert self.index is not None
            position: int = count()
            # Other wrappers of the counter may lie between here and `interrupt`.
            frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            asked = (f.f_locals["value"] for f in frames if f.f_code is interrupt.__code__)
            question = next(asked, None)
            if not self._controller.answer_counts(self.index, position, question):
                del scratchpad.resume[position:]
                scratchpad.get_null_resume(True)
            return position

        object.__setattr__(scratchpad, "interrupt_counter", count_and_compare)

    def _watch_interrupts(self) -> None:
        # Programs import `interrupt` by name, so it cannot be replaced. It raises exactly when
        # this lookup finds nothing.
        scratchpad, asked, tap = self._scratchpad, self._asked, self.tap
        lookup = scratchpad.get_null_resume

        def get_null_resume(consume: bool = False) -> Any:
            if (answer := lookup(consume)) is None:
                asked.extend(question_in(tap, sys._getframe(1)) or ())
            return answer

        object.__setattr__(scratchpad, "get_null_resume", get_null_resume)

    def _had_returned(self, error: BaseException) -> bool:
        # With retries, the value may be that of an earlier attempt.
        is_current = self.task.writes or not self.task.retry_policy
        return self.returned is not UNSET and (is_current or isinstance(error, InvalidUpdateError))

    def _result(self) -> TaskResult:
        channel_map = self._channel_map
        writes = channel_map.field_writes(self.task.writes)
        returned = self.value() if self.returned is UNSET else self.returned
        routes = not (channel_map.functional or is_call(self.task))
        keyed = routes and ROOT not in channel_map.fields
        return TaskResult(
            writes,
            goto=return_values.goto_of(returned) if routes else (),
            returned=returned,
            dropped=return_values.dropped_keys(returned, channel_map.fields) if keyed else (),
            swallowed=self._asked,
            unsaveable=self._unsaveable(writes),
        )

    def _unsaveable(self, writes: Writes) -> list[tuple[str, str]]:
        """What the checkpointer is about to raise for. Its error names no field."""
        if not (self._controller and self.loop.checkpointer):
            return []
        return [
            found
            for field, value in writes
            if not isinstance(self._channel_map.specs.get(field), UntrackedValue)
            for found in return_values.refused(self.loop.checkpointer.serde, field, value)
        ]

    def _finish(self, result: TaskResult) -> None:
        assert self.index is not None
        self.tap.task_finished(self.index, result)
        controller = self._controller
        edited = controller.amend_writes(self.index, result.writes) if controller else None
        if controller and edited is not None:
            targets = controller.amend_targets(self.index)
            if targets is not None and not is_call(self.task):
                self.task.writes.clear()
                self.task.writes.extend(self._channel_map.control_writes(self.task.name, targets))
            self._replace(edited)

    def _replace(self, writes: Writes) -> None:
        task, channel_map = self.task, self._channel_map
        control = [write for write in task.writes if not channel_map.is_result(write[0])]
        task.writes.clear()
        task.writes.extend([*channel_map.channel_writes(writes, is_call(task)), *control])
        if not task.writes:
            # Or the task would count as not yet run.
            task.writes.append((private_api.NO_WRITES, None))
        # The program's cache is for what its nodes returned.
        object.__setattr__(task, "cache_key", None)
