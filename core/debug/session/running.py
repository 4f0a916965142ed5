"""Run the program again or anew, and choose what it runs with."""

from __future__ import annotations

import dataclasses
from typing import Any

from graphdbg.core.analysis import conversation
from graphdbg.core.analysis.evaluation import (
    compile_expression,
)
from graphdbg.core.debug.child_link import ChildLink
from graphdbg.core.debug.recorded_program import RecordedProgram, Supplied, program_of
from graphdbg.core.debug.results import (
    Blocked,
    LiveList,
    Loading,
    NewBranch,
    Retried,
    ThreadStarted,
    TurnStarted,
)
from graphdbg.core.debug.session.editing import Editing
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    Connect,
    Goal,
    ReplayChoices,
    RunSettings,
    ToolChoice,
    ToolQuestion,
)
from graphdbg.core.recording.reader import Cursor


class Running(Editing):
    """Reruns, reloads, and further turns and threads."""

    def rerun(self) -> NewBranch:
        """Start a branch here, on which what follows runs afresh."""
        return self._branch_here("rerun")

    def replay(self) -> NewBranch:
        """Start a branch here, on which calls are answered from the recording where they can be."""
        return self._branch_here("replay")

    def replay_offline(self, run: int, end: Cursor) -> int:
        """Set a recorded run going again from its input, with no live call. Returns its branch."""
        goal = Goal("continue")
        return self._process.run(lambda debuggee: debuggee.replay_offline(run, end, goal), goal, 0)

    def retry(self) -> Retried | Blocked:
        """Run the failed tasks again, keeping their finished siblings."""
        if self.position.status != "failed":
            raise Refused("Nothing has failed here. To run this step again, use `rerun`.")
        if (ended := self.position.ended) and ended.status == "finished" and not self.position.next:
            raise Refused("No task failed: the run had finished. Rewind into it, and use `rerun`.")
        at = self._branch_here("retry").at
        return self.forward("continue") or Retried(at.cursor.branch, at.next)

    @property
    def is_reloading(self) -> bool:
        """Whether a process is importing the program, for a reload or a recording's first fork."""
        return self._process.is_reloading

    def reload(self, program: str = "") -> NewBranch | Loading:
        """Load the source as it is now, or another program's, and start a branch here with it."""
        process, old = self._process, (self.launch.target, self._process.connect)
        if self.cursor is None and not program:
            self.load()
            return Loading(self.launch.target)
        if process.connect not in (None, ChildLink):
            raise Refused("A graph object cannot be reloaded. Debug its file instead.")
        if self.cursor is None:
            self._use_program(program, ChildLink)
            return self.reload()
        if program:
            self._work_on_copy()
            self._use_program(program, ChildLink)
        cursor = self.position.cursor
        try:
            dropped = process.replace(lambda debuggee: debuggee.check(cursor))
        except Refused as refusal:
            self._use_program(*old)
            raise Refused(f"{refusal}\nNothing was changed.") from None
        self.move(process.debuggee.rerun(cursor, "reload"))
        script = process.loaded.script if process.loaded else ""
        return NewBranch(self.position, reloaded=True, dropped=dropped, script=script)

    def turn(self, source: str) -> TurnStarted:
        """At a run's end, call the graph again on its thread, with an expression's value."""
        at, goal = self._still_position(), self._goal("continue")
        if at.phase != "end":
            raise Refused("A new turn starts where a run has ended. Continue to its end first.")
        compile_expression(source)
        branch = self._process.run(
            lambda debuggee: debuggee.turn(at.cursor, source, goal), goal, at.cursor.branch
        )
        return TurnStarted(branch, source, self._lacks_checkpointer(at))

    def say(self, text: str) -> TurnStarted:
        """The next turn of a chat."""
        source = conversation.next_turn_source(self.position, text)
        if not text:
            raise Refused("Type the message.")
        return self.turn(source)

    def new_thread(
        self,
        given: Any = None,
        *,
        source: str = "",
        config: dict[str, Any] | None = None,
        context: Any = None,
    ) -> ThreadStarted:
        """Start another run on a new thread, and stop at its first plan.

        Its input is JSON data, or else the value of `source`, or else what began this thread.
        """
        at, goal = self._still_position().cursor, Goal("next", tuple(self._breakpoints))
        if source:
            compile_expression(source)
        settings = RunSettings(config, context)
        branch = self._process.run(
            lambda debuggee: debuggee.new_thread(at, given, source, goal, settings), goal, at.branch
        )
        return ThreadStarted(branch)

    def enter_pdb(self) -> None:
        """At a task's start, step into its function with pdb."""
        cursor, goal = self._still_position().cursor, self._goal("step")
        self._process.run(lambda debuggee: debuggee.enter_pdb(cursor, goal), goal, cursor.branch)

    # Which calls are replayed

    def live(self, *names: str) -> LiveList:
        """Never replay these tools or models. `all` stands for every one, and `none` clears."""
        choices = self.launch.replay
        for name in names:
            live = frozenset() if name == "none" else choices.live | {name}
            choices = choices._replace(live=live, recorded=choices.recorded - {name})
        self.choose_replay(choices)
        return LiveList(sorted(choices.live))

    def choose_replay(self, choices: ReplayChoices, trusted: str = "") -> None:
        """Change `launch.replay`, for the program's process and any that follows it."""
        self._change_launch(replay=choices)
        if self.is_connected:
            self._process.debuggee.choose_replay(choices, trusted)

    @property
    def tool_question(self) -> ToolQuestion | None:
        """What the run has stopped to ask. It asks only if `launch.replay.asks`."""
        return self.stop.question if self.stop else None

    def answer_tool(self, choice: ToolChoice) -> Blocked | None:
        """Answer `tool_question`, and go on. For a plain repeat, it stays in `launch.replay`."""
        question, choices = self.tool_question, self.launch.replay
        if question is None or choice not in question.choices:
            raise Refused("The run is not asking whether a tool should run again.")
        if question.topic == "repeat" and choice == "live":
            self.live(question.tool)
        elif choice == "recorded":
            choices = choices._replace(recorded=choices.recorded | {question.tool})
            self.choose_replay(choices, question.tool if question.topic == "doubt" else "")
        return self._forward(question.goal._replace(breakpoints=tuple(self._breakpoints)))

    # The program of an opened recording

    @property
    def recorded_program(self) -> RecordedProgram | None:
        """What the recording says made the run at the cursor."""
        return program_of(self.recording, self.position.moment.run)

    def allow(self) -> RecordedProgram:
        """Agree that forks run `recorded_program`, in its own folder and interpreter."""
        self._still_position()
        if not self._is_opened:
            raise Refused("The program is running here already.")
        if (program := self.recorded_program) is None:
            raise Refused("The recording does not name its program. Use `reload app.py`.")
        self._work_on_copy()
        self.dismiss()
        self._use_program(program.target, ChildLink)
        self._change_launch(python=self._named.python or program.python, folder=program.folder)
        return dataclasses.replace(program, python=self.launch.python)

    def supply(self, *, config: dict[str, Any] | None = None, context: Any = None) -> Supplied:
        """Give the forks of this recorded thread what --config and --context would have."""
        self._still_position()
        if not self._is_opened:
            raise Refused("This is for a recording. To change a setting here, use `set config…`.")
        self.dismiss()
        context = self.launch.context if context is None else context
        self._change_launch(config=config or self.launch.config, context=context)
        self._supplied_for = self._thread_or_run()
        return Supplied()

    def _branch_here(self, label: str) -> NewBranch:
        cursor = self._still_position().cursor
        self.move(self._process.debuggee.rerun(cursor, label))
        return NewBranch(self.position)

    def _use_program(self, target: str, connect: Connect | None) -> None:
        self._change_launch(target=target)
        self._process.connect = connect
