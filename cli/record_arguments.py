"""The command lines of `graphdbg record` and `graphdbg runs`."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence

from graphdbg.core.recording.journal import DEFAULT_FOLDER, DEFAULT_MEGABYTES


def parse(
    words: Sequence[str], description: str, options: argparse.Namespace
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"graphdbg {options.mode}", description=description)
    add = parser.add_argument
    if options.mode == "runs":
        orders = "started", "time", "tokens", "cost", "findings", "thread"
        add(
            "target",
            nargs="?",
            metavar="FOLDER",
            help=f"or a recording; {DEFAULT_FOLDER} by default",
        )
        add("--find", default="", metavar="WORDS", help="only the runs that have all these words")
        add("--sort", choices=orders, default="started", help="the greatest comes last")
        add("--limit", type=_count, metavar="N", help="only the last N; 0 for all. Text shows 50")
        add("--disable", action="append", metavar="RULE", help="switch a finding's rule off")
        add("--json", action="store_true", help="print one JSON object a line")
        parser.parse_args(words[1:], options)
        options.target = options.target or DEFAULT_FOLDER
        return options
    parser.usage = "%(prog)s [--to FOLDER] [--max-size MB] -- COMMAND..."
    add("--to", default=DEFAULT_FOLDER, metavar="FOLDER", help="%(default)s by default")
    add(
        "--max-size",
        type=_megabytes,
        default=DEFAULT_MEGABYTES,
        metavar="MB",
        help="past this, the folder's oldest runs are deleted; %(default)s by default",
    )
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="with its arguments")
    command = parser.parse_args(words[1:], options).command
    options.arguments = tuple(command[command[:1] == ["--"] :])
    return options


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number, not `{text}`")
    return int(text)


def _megabytes(text: str) -> float:
    try:
        size = float(text)
    except ValueError:
        size = math.nan
    if not 0 < size < math.inf:
        raise argparse.ArgumentTypeError(f"give a number of megabytes, such as 500, not `{text}`")
    return size
