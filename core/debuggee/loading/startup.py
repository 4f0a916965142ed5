"""Bring the program up in its process: run its script, or load it only as far as its graph."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator

from graphdbg.core.debuggee import quitting
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.chooser import ask
from graphdbg.core.debuggee.loading.halts import Halts
from graphdbg.core.debuggee.loading.loader import Loader, loader_for
from graphdbg.core.debuggee.loading.messages import say
from graphdbg.core.debuggee.loading.own_files import compile_afresh
from graphdbg.core.debuggee.loading.search import GraphSearch, put_off_collecting
from graphdbg.core.debuggee.pytest_watch import select_test, watch_tests
from graphdbg.core.debuggee.quitting import Quit
from graphdbg.core.engines import Engines
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import (
    FileLoaded,
    Launch,
    ScriptProgress,
)
from graphdbg.core.stores.access import CLIENT_FINDERS
from graphdbg.core.tap import Restart
from graphdbg.core.targets import ProgramSpec, programs

_POOLS = ("concurrent.", "aiosqlite", "graphdbg.")


class Startup:
    """Imports or runs the program, and says what became of a script that has ended."""

    def __init__(self, host: Host) -> None:
        self.choices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.launches: queue.SimpleQueue[Launch] = queue.SimpleQueue()
        """Where a spare gets the launch that wakes it."""
        self._host, self._script = host, host.script_state
        self._search = GraphSearch(host)
        self._halts = Halts(host, self._search)
        self.read_input = self._halts.read_input
        self.engines = Engines(self._halts.watch, owns_process=True)
        self.engines.on_compile = host.registry.compilations.add
        CLIENT_FINDERS.append(host.stores.client)

    def run(self) -> None:
        """Load the program, then make graphdbg's calls in this thread until the user quits."""
        host = self._host
        with contextlib.suppress(Quit):
            with self._search.reporting():
                self._load()
            host.runner.work_until(lambda: self._script.is_quitting)
        discovery.close_factories()

    def quit(self) -> None:
        """Unwind the program as Ctrl-C would. Returns at once."""
        quitting.unwind(self._host)

    def _load(self) -> None:
        put_off_collecting()
        host = self._host
        quitting.expect_interrupts()
        compile_afresh(host.notify, self._search.prelude.prepare)
        self.engines.install(host.launch.engine)
        if host.launch.imports_ahead is not None:
            self._search.prelude.import_ahead(host.launch.imports_ahead)
            host.launch = self.launches.get()
            host.replays.choices = host.launch.replay
            self._script.progress = host.launch.script or ScriptProgress()
            self._search.prelude.check_libraries()
        launch = host.launch
        offered = programs(launch.target)
        program = offered[name := ask(list(offered), host, self.choices)]
        host.program += f":{name}" if len(offered) > 1 else ""
        self._search.begin(loader := self._open(program), self.engines, self.choices)
        self._halts.install()
        watch_tests(host.tests.test_ended)
        if launch.test:
            select_test(launch.test)
        self._script.statement_number = self._statement_number
        if launch.keeps_spare:
            self._search.prelude.begin()
        if not self._search.is_on or self._needs_main():
            self._run_script(loader.run_as_main)
            return
        with self._exit_is_fine():
            loader.import_it()
        if not self._search.settle(final=program.project is not None or not loader.outline.guards):
            self._run_script(loader.run_main_guard)

    def _open(self, program: ProgramSpec) -> Loader:
        host, launch = self._host, self._host.launch
        for file in filter(None, [program.project.file if program.project else None, program.file]):
            with contextlib.suppress(OSError):
                host.notify(FileLoaded(str(file), file.stat().st_mtime_ns))
        plugin = ("-p", "graphdbg.core.debuggee.pytest_alone") if program.module == "pytest" else ()
        return loader_for(program, (*plugin, *launch.arguments), launch.env, host.runner)

    def _needs_main(self) -> bool:
        """Whether importing the script would miss something that its graph's calls depend on."""
        launch, loader = self._host.launch, self._search.loader
        if loader.program.name or loader.program.project:
            return False
        if launch.through_script:
            return True
        outline = loader.outline
        return not launch.only_looks and (
            outline.main_prepares or (outline.main_compiles and not self._search.entries)
        )

    def _run_script(self, run: Callable[[], None]) -> None:
        host, error = self._host, None
        try:
            with self._exit_is_fine():
                run()
            _join_threads()
        except BaseException as raised:
            if self._search.is_in_worker or isinstance(raised, Restart) or self._script.is_quitting:
                raise
            error = raised
        with contextlib.suppress(AttributeError, ValueError):  # It may have been replaced.
            sys.stdout.flush()
        if self._script.is_quitting:
            return
        if host.script.last_run is not None and not self._search.is_on:
            host.runner.promise_to_work()
            host.script_ended(error)
        elif error:
            # For want of its arguments, perhaps, while the graph was there to be had.
            entries = self._search.entries if run == self._search.loader.run_main_guard else None
            may_go_on = isinstance(error, SystemExit) or (entries and entries.can_spare_main())
            if not (self._search.is_on and may_go_on and self._search.settle(final=False)):
                raise error
        elif self._search.is_on or self._only_defines():
            self._search.settle(final=True)
        else:
            self._report_no_call()

    def _only_defines(self) -> bool:
        """Whether a script that made no graph call is a file of definitions, for us to call."""
        outline, names = self._search.loader.outline, vars(self._search.loader.module)
        could_call = any(self.engines.compiled(names.get(name)) for name in outline.called_names)
        is_script = (
            outline.guards or self._host.launch.arguments or self._halts.had_a_choice or could_call
        )
        return not (is_script or self._is_test_file())

    def _is_test_file(self) -> bool:
        name = self._search.loader.file.stem if self._search.loader.file else ""
        is_named_so = name.startswith("test_") or name.endswith("_test")
        return is_named_so and self._search.loader.outline.has_tests

    def _report_no_call(self) -> None:
        file = self._search.loader.file
        if self._is_test_file():
            raise LoadError(
                f"{file} holds tests, which do not run by themselves. To debug their graph calls,"
                f" use `graphdbg -m pytest -- {os.path.relpath(str(file))}`."
            )
        message = f"{self._host.launch.target} ended without calling a graph in its own process."
        if not (self._host.launch.console and self._search.settle(final=False)):
            raise LoadError(f"{message} To call the graph yourself, give --input.")
        say(message)

    def _statement_number(self) -> int:
        position = self._search.loader.position()
        return self._search.loader.outline.calls_up_to(*position) if position else 0

    @contextlib.contextmanager
    def _exit_is_fine(self) -> Iterator[None]:
        try:
            yield
        except SystemExit as exit:
            self._halts.had_a_choice = True
            if exit.code not in (None, 0):
                raise


def _join_threads() -> None:
    """As Python would before it exits. Idle pool workers would never end by themselves."""
    for thread in threading.enumerate():
        home = getattr(getattr(thread, "_target", None), "__module__", None) or ""
        if not (thread is threading.current_thread() or thread.daemon or home.startswith(_POOLS)):
            thread.join()
