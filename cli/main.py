"""The `graphdbg` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import io
import os
import signal
import sys
from collections.abc import Sequence

from graphdbg.cli import arguments
from graphdbg.cli.browse import browse, is_run_folder
from graphdbg.cli.opening import launch_from, open_session, opening_commands
from graphdbg.core import system
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.recording import folder
from graphdbg.core.recording.file import RecordingError
from graphdbg.core.values.storage import DamagedError


def main(words: Sequence[str] | None = None) -> int:
    options = arguments.parse(sys.argv[1:] if words is None else words)
    if options.mode == "record":  # Before any handler is set: the command must not inherit one.
        return _reporting(options)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for ending in system.ENDING_SIGNALS:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        status = _reporting(options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return 141
        print(f"graphdbg: {error}", file=sys.stderr)
        return 2


def _reporting(options: argparse.Namespace) -> int:
    try:
        return _dispatch(options)
    except (LoadError, Refused, RecordingError, DamagedError, RecursionError) as error:
        from graphdbg.cli.headless import emit, failed_summary, say

        damaged = isinstance(error, DamagedError | RecursionError)
        message = f"{options.target} is damaged: {error}." if damaged else str(error)
        say(f"graphdbg: {message}", error=True)
        if options.json:
            is_list = options.mode in ("runs", "replay")
            emit({"type": "error", "error": message} if is_list else failed_summary(message))
        return 2


def _dispatch(options: argparse.Namespace) -> int:
    if options.mode == "mcp":
        return _serve_mcp()
    if options.mode == "record":
        from graphdbg.cli.record import run_recorded

        return run_recorded(options)
    if options.mode == "runs":
        from graphdbg.cli.runs import list_runs

        return list_runs(options)
    if options.mode == "replay":
        from graphdbg.cli.replay import replay

        return replay(options)
    if options.mode == "last":
        options.target = str(folder.latest())
    elif options.mode == "demo":
        from graphdbg.cli import demos

        if options.target == "list":
            print(demos.listing())
            return 0
        options.target = str(demos.find(options.target))
        options.python = options.python or sys.executable
    if options.checkpoints and options.thread is None:
        options.mode = "threads"
    on_screen = options.mode in ("debug", "demo", "last")
    launch = launch_from(options, console=on_screen)
    is_folder = options.mode == "debug" and is_run_folder(options.target)
    if on_screen and not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        other = f"graphdbg {'runs' if is_folder else 'run'} {launch.target}"
        raise LoadError(f"The screen needs a terminal. Without one, use `{other}`.")
    if is_folder:
        return browse(launch, options)
    # The program starts to load before anything that draws or prints is imported.
    with contextlib.closing(open_session(launch, options.record, options.program)) as session:
        if on_screen:
            from graphdbg.tui.app import show

            return show(session, [*opening_commands(options), *options.commands])
        if options.mode == "run":
            from graphdbg.cli.headless import HeadlessRun

            return HeadlessRun(session, options).main()
        if options.mode == "check":
            from graphdbg.cli.check import check

            return check(session, options.json)
        return _look(session, options)


def _serve_mcp() -> int:
    if importlib.util.find_spec("mcp") is None:
        raise LoadError("This needs the MCP SDK. Install graphdbg with its extra: graphdbg[mcp].")
    from graphdbg.cli.mcp.server import serve

    # An orderly exit would wait for the SDK's read of standard input. The program ends with us.
    for ending in signal.SIGINT, *system.ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_DFL)
    serve()
    return 0


def _look(session: Session, options: argparse.Namespace) -> int:
    """`export` and the list of stored threads, which need the graph and no run."""
    from graphdbg.cli.api import Debugger
    from graphdbg.cli.headless import emit, say
    from graphdbg.core.debug.commands.table import parse_file

    Debugger(session).load()
    if options.mode == "threads":
        threads = session.stored_threads()
        if options.json:
            emit({"type": "threads", "threads": threads})
        else:
            say("\n".join(threads) or "No threads are stored there.")
        return 0
    say(session.export(parse_file(options.output, "-o graph.svg")).describe())
    return 0
