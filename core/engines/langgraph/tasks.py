"""One task of a tapped loop: recalled, or run and reported."""

from __future__ import annotations

import asyncio
import concurrent.futures
import dataclasses
import functools
import sys
from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from langgraph.channels import UntrackedValue
from langgraph.errors import GraphBubbleUp, GraphInterrupt, InvalidUpdateError, ParentCommand
from langgraph.types import Command, interrupt

from graphdbg.core.engines.langgraph import private_api, return_values, tokens
from graphdbg.core.engines.langgraph.running import RUNNING
from graphdbg.core.tap import RETURN, UNSET, Restart, Result, Writes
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
    """As a context manager it reports the task's start and end."""

    def __init__(self, loop: TappedLoop, task: Any) -> None:
        self.loop, self.task = loop, task
        self.tap, self._layout = loop.tap, loop.layout
        self.index = loop.index_of(task)
        """None in the hidden step that applies the input."""
        self.returned: Any = UNSET
        self._asked: list[Any] = []
        self._scratchpad = task.config[private_api.CONF][private_api.SCRATCHPAD]

    def value(self) -> Any:
        """The result for whoever called a `@task`."""
        return next((value for name, value in self.task.writes if name == RETURN), None)

    def recall(self) -> bool:
        self.loop.check()
        if self.index is None or (outcome := self.tap.recall(self.index)) is None:
            return False
        self.task.writes.clear()
        if not is_call(self.task):
            self.task.writes.extend(self._layout.control_writes(self.task.name, outcome.targets))
        self._replace(outcome.writes)
        self.loop.recalled.add(self.task.id)
        return True

    def reuse(self) -> None:
        """Report a task whose writes came from the cache or the checkpointer."""
        if self.index is None or self.recall():
            return
        error = next((value for name, value in self.task.writes if name == private_api.ERROR), None)
        if error is None:
            writes, targets = self._layout.outcome(self.task.name, self.task.writes)
            self._finish(Result(writes, targets, reused=True))
        else:
            error = error if isinstance(error, BaseException) else Exception(error)
            self.tap.task_failed(self.index, error)

    def turn(self) -> concurrent.futures.Future[None] | None:
        return None if self.index is None else self.tap.turn(self.index)

    def __enter__(self) -> None:
        self.loop.check()
        RUNNING.set(self)
        tokens.listen(self.tap.streams)
        if self.index is not None:
            self._give_answers(self.tap.answers(self.index))
            self._watch_interrupts()
            self.tap.task_started(self.index, self.task.input)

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
            self.tap.task_finished(self.index, Result((), returned=command))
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

    def _watch_interrupts(self) -> None:
        # Programs import `interrupt` by name, so it cannot be replaced. It raises exactly when
        # this lookup finds nothing.
        lookup, asked = self._scratchpad.get_null_resume, self._asked

        def get_null_resume(consume: bool = False) -> Any:
            answer, caller = lookup(consume), sys._getframe(1)
            if answer is None and caller.f_code is interrupt.__code__:
                asked.append(caller.f_locals["value"])
            return answer

        object.__setattr__(self._scratchpad, "get_null_resume", get_null_resume)

    def _had_returned(self, error: BaseException) -> bool:
        # With retries, the value may be that of an earlier attempt.
        is_current = self.task.writes or not self.task.retry_policy
        return self.returned is not UNSET and (is_current or isinstance(error, InvalidUpdateError))

    def _result(self) -> Result:
        layout = self._layout
        writes = layout.field_writes(self.task.writes)
        returned = self.value() if self.returned is UNSET else self.returned
        routes = not (layout.functional or is_call(self.task))
        keyed = routes and ROOT not in layout.fields
        return Result(
            writes,
            goto=return_values.goto_of(returned) if routes else (),
            returned=returned,
            dropped=return_values.dropped_keys(returned, layout.fields) if keyed else (),
            swallowed=self._asked,
            unsaveable=self._unsaveable(writes),
        )

    def _unsaveable(self, writes: Writes) -> list[tuple[str, str]]:
        if self.loop.checkpointer is None:
            return []
        return [
            found
            for field, value in writes
            if not isinstance(self._layout.specs.get(field), UntrackedValue)
            for found in return_values.refused(self.loop.checkpointer.serde, field, value)
        ]

    def _finish(self, result: Result) -> None:
        assert self.index is not None
        edited = self.tap.task_finished(self.index, result)
        if edited is not None:
            self._replace(edited)

    def _replace(self, writes: Writes) -> None:
        task, layout = self.task, self._layout
        control = [write for write in task.writes if not layout.is_result(write[0])]
        task.writes.clear()
        task.writes.extend([*layout.channel_writes(writes, is_call(task)), *control])
        if not task.writes:
            task.writes.append(
                (private_api.NO_WRITES, None)
            )  # Or the task would count as not yet run.
        # The program's cache is for what its nodes returned.
        object.__setattr__(task, "cache_key", None)
