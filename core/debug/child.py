"""The program's process: load it, debug its graph calls, and answer the terminal's requests."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from graphdbg.core.debug import discovery, streams
from graphdbg.core.debug.errors import LoadError, Refused
from graphdbg.core.debug.frame import CURRENT, Frame, source_of
from graphdbg.core.debug.host import JOB, Host
from graphdbg.core.debug.loader import Loader, compile_afresh
from graphdbg.core.debug.messages import Choices, Launch, Loaded, LoadFailed, WantsLine
from graphdbg.core.debug.project import programs
from graphdbg.core.debug.requests import Requests
from graphdbg.core.debug.runner import UNWATCHED
from graphdbg.core.engines import Engines, describe_engine
from graphdbg.core.engines.interface import EngineError, Graph
from graphdbg.core.engines.timers import running_loop
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.tap import Call, Restart

_LEAVING_SECONDS = 1.0
"""How long the program's `atexit` functions and threads get once the debugger has gone."""


class Child:
    def __init__(self, pipe: Connection, spools: list[streams.Spool]) -> None:
        self._pipe, self._spools = pipe, spools
        self._sending = threading.Lock()
        self._launch: Launch = pipe.recv()
        self._host = Host(self._launch, self._send)
        self._engines = Engines(self._watch)
        self._loader: Loader | None = None
        self._choices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._loading = False
        """Only the graph is wanted, so the script must not get to run it."""
        self._process = os.getpid()

    def run(self) -> None:
        journal = self._host.journal
        streams.capture_output(lambda stream, text: journal.say(source_of(stream), text))
        streams.capture_input(self._reading, self._lines if self._launch.console else None)
        journal.poll_output = self._poll_spools
        for work in self._listen, self._answer:
            threading.Thread(target=work, name=f"graphdbg{work.__name__}", daemon=True).start()
        with self._reporting():
            self._load()
        self._host.runner.serve()
        discovery.close_factories(self._host.runner)

    def _load(self) -> None:
        compile_afresh(self._send)
        offered = programs(self._launch.target)
        program = offered[self._choose(offered)]
        self._engines.install(self._launch.engine)
        loader = self._loader = Loader(program, self._launch.arguments)
        self._loading = bool(
            self._launch.graph_only or program.name or program.home or program.module
        )
        if self._loading:
            with _exit_is_fine():
                loader.import_it()
            if self._settle(final=program.file is None):
                return
        error = None
        try:
            with _exit_is_fine():
                loader.run_as_main()
            self._join_script_threads()
        except BaseException as raised:
            if (
                os.getpid() != self._process
                or isinstance(raised, Restart)
                or self._host.script.last_run is None
            ):
                raise
            error = raised
        if self._host.script.last_run is None:
            self._settle(final=True)
        else:
            self._host.runner.serving = True
            self._host.script_ended(error)

    def _join_script_threads(self) -> None:
        """As Python would before it exits. Idle pool workers would never end by themselves."""
        for thread in threading.enumerate():
            pooled = getattr(getattr(thread, "_target", None), "__module__", "") or ""
            if (
                thread is not threading.current_thread()
                and not thread.daemon
                and not pooled.startswith(("concurrent.", "aiosqlite", "graphdbg."))
            ):
                thread.join()

    def _settle(
        self, final: bool, called: tuple[Graph, Call] | None = None, factories: bool = True
    ) -> bool:
        """Pick the graph from what has been loaded. Unless `final`, finding none is no error."""
        assert self._loader
        host, launch, module, name = (
            self._host,
            self._launch,
            self._loader.module,
            self._loader.program.name,
        )
        offered: dict[str, Any] = {}
        if module and name and (final or hasattr(module, name.partition(".")[0])):
            offered = {name: discovery.named(module, name)}
        elif module and not name:
            offered = discovery.candidates(module, self._engines, factories and not called)
        if not offered and not called:
            if final:
                raise LoadError(
                    f"{launch.target} has no graph: no compiled graph, builder or factory at module"
                    " level, and no graph call. Name a factory as FILE:NAME, or call the graph."
                )
            return False
        self._loading, call = False, called[1] if called else Call()
        config = {**(call.config or {}), **(launch.config or {})}
        config["configurable"] = {
            **(call.config or {}).get("configurable", {}),
            **(launch.config or {}).get("configurable", {}),
        }
        if launch.thread is not None:
            config["configurable"]["thread_id"] = launch.thread
        call = call._replace(
            config=config, context=call.context if launch.context is None else launch.context
        )
        graphs = [called[0]] if called and not name else []
        token = UNWATCHED.set(True)
        if not graphs and not (launch.continues and len(offered) > 1):
            chosen = self._choose(offered)
            graphs = [discovery.build(chosen, offered[chosen], self._engines, host.runner, config)]
        elif not graphs:
            graphs = [
                discovery.build(*each, self._engines, host.runner, config)
                for each in offered.items()
            ]
        UNWATCHED.reset(token)
        graphs += filter(None, map(self._engines.adopt, offered.values()))
        host.atlas.loaded = [(graph, call) for graph in dict.fromkeys(graphs)]
        host.namespace.maps[:] = [vars(module)] if module else [{}]
        host.runner.serving = running_loop() is None
        host.journal.flush()
        self._send(Loaded(graphs[0].topology, *describe_engine(graphs[0].engine)))
        return True

    def _choose(self, offered: dict[str, Any]) -> str:
        if len(offered) == 1:
            return next(iter(offered))
        self._send(Choices(tuple(offered)))
        return self._choices.get()

    def _watch(self, graph: Graph, call: Call) -> Frame | None:
        if UNWATCHED.get() or os.getpid() != self._process:
            return None
        if self._loading:
            with self._reporting():
                self._settle(final=True, called=(graph, call))
            self._park()
        if not (JOB.get() or CURRENT.get()) and self._loader and self._loader.module:
            self._host.namespace.maps[:] = [vars(self._loader.module)]
        return self._host.open_frame(graph, call)

    def _reading(self) -> bool:
        if self._loading:
            with self._reporting():
                if not self._settle(final=False):
                    return False
            self._park()
        with contextlib.suppress(Restart):
            self._host.journal.flush()
        if self._launch.console:
            self._send(WantsLine(in_run=bool(self._host.script.frames or CURRENT.get())))
        return True

    def _park(self) -> None:
        """Leave the script where it is, with all that it opened still open, and never return."""
        if self._host.runner.serving:
            self._host.runner.serve()
            self._leave()
        threading.Event().wait()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Restart:
            threading.Event().wait()
        except (LoadError, EngineError) as error:
            self._fail(str(error))
        except BaseException as error:
            if os.getpid() != self._process:
                raise
            self._fail(_explain(self._launch.target, error))

    def _fail(self, message: str) -> None:
        self._host.journal.flush()
        self._send(LoadFailed(message))
        threading.Event().wait()

    def _poll_spools(self) -> None:
        for spool in self._spools:
            if text := spool.read():
                self._host.journal.say(source_of(spool.stream, current=self._only_task()), text)

    def _only_task(self) -> tuple[Frame, int] | None:
        """A descriptor does not say who wrote to it, but often only one task could have."""
        frames = [frame for lane in self._host.lanes for frame in list(lane.frames.values())]
        running = [(frame, task) for frame in frames for task in frame.running]
        return (
            running[-1] if running and len(running) == len(running[-1][0].place.path) + 1 else None
        )

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while message := self._pipe.recv():
                match message:
                    case ("pause",):
                        self._host.pause()
                    case ("line", data):
                        self._lines.put(data)
                    case ("choose", name):
                        self._choices.put(name)
                    case _:
                        self._requests.put(message)
        self._host.runner.stop()
        if self._host.runner.serving and not any(lane.frames for lane in self._host.lanes):
            threading.Event().wait(_LEAVING_SECONDS)
        self._leave()

    def _answer(self) -> None:
        UNWATCHED.set(True)
        requests = Requests(self._host)
        while True:
            try:
                self._send(("result", requests.handle(*self._requests.get())))
            except (Refused, EngineError) as refusal:
                self._send(("refused", str(refusal)))
            except BaseException:
                self._send(("refused", f"graphdbg failed to do that.\n{traceback.format_exc()}"))

    def _send(self, message: object) -> None:
        if os.getpid() == self._process:
            with self._sending, contextlib.suppress(OSError):
                self._pipe.send(message)

    def _leave(self) -> None:
        os.killpg(0, signal.SIGKILL)


@contextlib.contextmanager
def _exit_is_fine() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:
        if exit.code not in (None, 0):
            raise


def _explain(target: str, error: BaseException) -> str:
    advice = "Fix it and load the program again."
    if (
        isinstance(error, ModuleNotFoundError)
        and error.name
        and "install" not in str(error).lower()
    ):
        advice = f"Install `{error.name.partition('.')[0]}` where graphdbg runs: {sys.executable}"
    elif isinstance(error, SystemExit):
        advice = "It exited before calling a graph. Give it its arguments after `--`."
    return f"{target} could not be loaded.\n{format_failure(describe_failure(error))}\n{advice}"


def _end_with_parent(lifeline: int) -> None:
    """Have the kernel end this process group when the debugger's end of the pipe closes.

    No Python code need run, so it works even while C code holds the GIL.
    """
    import fcntl

    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    pipe, lifeline, stdout, stderr = descriptors = [int(word) for word in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    _end_with_parent(lifeline)
    faulthandler.enable(2, all_threads=False)
    Child(
        Connection(pipe), [streams.Spool("stdout", stdout), streams.Spool("stderr", stderr)]
    ).run()
