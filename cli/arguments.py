"""The command line, as argparse reads it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

MODES = {
    "run": "the debugger with no screen",
    "export": "draw the graph to a file; runs no node",
    "check": "report structural findings; runs no node",
    "demo": "open a bundled sample",
    "last": "reopen the latest recording",
    "record": "run a command unchanged, and record every graph call in it",
    "runs": "list recorded runs",
    "replay": "run today's code on recorded inputs and calls, offline",
    "mcp": "serve a coding agent on standard input and output",
}

_OVERVIEW = """\
A visual, time-travelling debugger for LangGraph-style state graphs.

  graphdbg TARGET [options] [-- program arguments]   the debugger, stopped at the first plan
  graphdbg -m MODULE [options] [-- arguments]        the same for a module, as python -m
  graphdbg run TARGET [-c COMMAND]... [--json]       the same with no screen
  graphdbg export TARGET -o graph.svg                also .png .dot .mmd .txt; runs no node
  graphdbg check TARGET [--json]                     structural findings; runs no node
  graphdbg demo [NAME]                               a bundled sample, ready to step
  graphdbg last                                      reopen the latest recording
  graphdbg record [--to FOLDER] -- COMMAND...        run it unchanged, and record every graph call
  graphdbg runs [FOLDER] [--json]                    list recorded runs
  graphdbg replay RECORDING... [--program TARGET]    today's code on recorded inputs and calls
  graphdbg FOLDER                                    browse recorded runs, and follow them live
  graphdbg mcp                                       serve a coding agent"""

_EXAMPLES = """\
examples:
  graphdbg demo
  graphdbg app.py --input '{"topic": "tides"}' -b search
  graphdbg run app.py -c 'break after search' -c continue -c 'print hits'
  graphdbg app.py --checkpoints threads.db --thread 42
  graphdbg export langgraph.json:agent -o agent.svg"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"graphdbg {version('graphdbg')}")
        parser.exit()


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The result has every option of every mode, and `mode`, which is `debug` by default."""
    cut = words.index("--") if "--" in words else len(words)
    mode = words[0] if words and words[0] in MODES else "debug"
    defaults = argparse.Namespace(
        **dict.fromkeys(
            ["target", "input", "context", "record", "thread", "checkpoints", "program", "python"]
        ),
        **{
            name: []
            for name in ("before", "after", "commands", "disable", "live", "tools", "trust")
        },
        mode=mode,
        arguments=tuple(words[cut + 1 :]),
        json=False,
        stream_tokens=False,
    )
    own = list(words[mode != "debug" : cut])
    if mode in ("record", "runs"):
        from graphdbg.cli import record_arguments

        return record_arguments.parse(words, MODES[mode], defaults)
    if "-m" in own[:-1] and mode not in ("demo", "last", "replay"):
        return _parse_with_module(own, defaults)
    return _parser(mode).parse_args(own, defaults)


def _parse_with_module(words: list[str], defaults: argparse.Namespace) -> argparse.Namespace:
    """The words after the module that are not graphdbg's options are the module's."""
    parser, at = _parser(defaults.mode, takes_target=False), words.index("-m")
    module, after = words[at + 1], words[at + 2 :]
    if not all(part.isidentifier() for part in module.replace("-", "_").split(".")):
        parser.error(f"-m takes a module's name, such as shop.cli, and not `{module}`")
    options, others = parser.parse_known_args([*words[:at], *after], defaults)
    if strays := [word for word in others if word not in after]:
        parser.error(f"unrecognized arguments before -m: {' '.join(strays)}")
    options.target, options.arguments = f"-m {module}", (*others, *options.arguments)
    return options


def _parser(mode: str, takes_target: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphdbg" if mode == "debug" else f"graphdbg {mode}",
        usage="%(prog)s [TARGET] [options]" if mode == "debug" else None,
        description=MODES.get(mode, _OVERVIEW),
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=takes_target,
    )
    add = parser.add_argument
    add("--version", action=_Version, nargs=0, help="show the version and exit")
    if mode == "mcp":
        return parser
    if mode == "replay":
        add("recordings", nargs="+", metavar="RECORDING", help="a recording, or a folder of them")
    elif mode == "demo":
        add("target", nargs="?", metavar="NAME", help="which sample; `list` names them")
    elif mode != "last" and takes_target:
        add(
            "target",
            nargs="?",
            metavar="TARGET",
            help="app.py, app.py:name, package.module:name, langgraph.json[:name], a notebook or a"
            " *.graphdbg recording; by default, the langgraph.json here",
        )
        add("-m", dest="module", metavar="MODULE", help="run a module, as python -m does")
    add(
        "--python",
        metavar="PATH",
        help="the program's interpreter; by default, that of the active environment or the"
        " nearest .venv, if it has LangGraph",
    )
    add("--config", metavar="JSON", help="the call's config: JSON, or @file")
    add(
        "--engine",
        choices=["auto", "native", "langgraph"],
        default="auto",
        help="auto uses the library that the program imports",
    )
    if mode == "export":
        add("-o", "--output", required=True, metavar="FILE", help="the file to write")
        return parser
    if mode == "replay":
        _add_replaying(add)
        return parser
    add("--disable", action="append", metavar="RULE", help="switch a finding's rule off")
    if mode in ("run", "check"):
        add("--json", action="store_true", help="print one JSON object a line")
    if mode != "check":
        _add_debugging(add)
    if mode == "run":
        add("--events", action="store_true", help="print every event")
        add(
            "--fail-on",
            choices=["error", "warning", "hint"],
            help="exit with 1 on a finding at least this severe",
        )
    return parser


def _add_replaying(add: Any) -> None:
    repeated = {"action": "append", "default": [], "metavar": "NAME"}
    add("--program", metavar="TARGET", help="the code to run; by default, each run's own")
    add("--context", metavar="JSON", help="the runs' context: JSON, or @file")
    add("--live", help="really call this tool, model or host", **repeated)
    add("--trust", help="replay this tool although its code has changed", **repeated)
    add("--json", action="store_true", help="print one JSON object a line")


def _add_debugging(add: Any) -> None:
    add("--input", metavar="JSON", help="the graph's input: JSON, or @file")
    add("--context", metavar="JSON", help="the run's context: JSON, or @file")
    repeated = {"action": "append", "metavar": "NODE"}
    add("-b", "--interrupt-before", dest="before", help="stop before a node", **repeated)
    add("--interrupt-after", dest="after", help="stop after a node", **repeated)
    add(
        "-c", dest="commands", action="append", metavar="COMMAND", help="run a command at the start"
    )
    add("--stream-tokens", action="store_true", help="have chat models stream even when invoked")
    add("--live", action="append", metavar="NAME", help="never replay this tool or model, or `all`")
    add(
        "--tool",
        dest="tools",
        action="append",
        metavar="MODULE:FUNCTION",
        help="record and replay a plain function as a tool",
    )
    add("--record", metavar="FILE", help="keep the recording there")
    add("--thread", metavar="ID", help="open a thread that a checkpointer stored")
    add("--checkpoints", metavar="FILE_OR_URL", help="a SQLite file or PostgreSQL URL of threads")
    add("--program", metavar="TARGET", help="the program of a recording, to fork it")
