"""From options to a session whose program is on its way."""

from __future__ import annotations

import argparse
import dataclasses
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphdbg.core import wording
from graphdbg.core.debug.child_link import ChildLink
from graphdbg.core.debug.interpreter import find_interpreter
from graphdbg.core.debug.session import Session
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import Launch, ReplayChoices
from graphdbg.core.recording import file, folder
from graphdbg.core.targets import (
    PROJECT_FILE,
    folders_above,
    is_config,
    parse_json,
    programs,
    read_json,
    split_target,
)
from graphdbg.core.topology import Topology


def render(topology: Topology, format: str, trail: Trail | None) -> bytes:
    from graphdbg.renderers import export

    return export.render(topology, format, trail)


def launch_from(options: argparse.Namespace, console: bool) -> Launch:
    target = options.target or PROJECT_FILE
    if options.target is None and not Path(target).is_file():
        raise LoadError(
            f"Name a program, as in `graphdbg app.py`: there is no {PROJECT_FILE} here."
            " To see graphdbg at work, try `graphdbg demo`."
        )
    config = _json(options.config, "--config")
    if config is not None and not is_config(config):
        raise LoadError('--config must be a JSON object, such as {"configurable": {"user": "a"}}.')
    stored = options.checkpoints
    wanted = options.input, options.thread, stored
    return Launch(
        target,
        options.arguments,
        _json(options.input, "--input"),
        config,
        _json(options.context, "--context"),
        options.engine,
        options.thread,
        str(Path(stored).absolute())
        if stored and "://" not in stored and "=" not in stored
        else stored,
        disabled_rules(options.disable, options.program or target),
        options.stream_tokens,
        graph_only=options.mode in ("export", "check") or any(each is not None for each in wanted),
        only_looks=options.mode in ("export", "check"),
        console=console,
        keeps_spare=allows_spare() and (console or any("reload" in c for c in options.commands)),
        python=options.python,
        **call_options(options.live, options.tools, options.program or target),
    )


def allows_spare() -> bool:
    return os.environ.get("GRAPHDBG_SPARE") != "0"


def open_session(
    launch: Launch, record: str | Path | None = None, program: str | None = None
) -> Session:
    """Returns at once; a program goes on loading in its own process."""
    # An environment may have been made or changed since an earlier session.
    find_interpreter.cache_clear()
    if is_recording(launch.target):
        if program:
            programs(program)
            find_interpreter(launch.python, absolute_target(program))
        recorded = dataclasses.replace(launch, target=absolute_target(program or ""))
        session = Session(recorded, render, ChildLink if program else None)
        session.open_recording(Path(launch.target))
        return session
    programs(launch.target)
    find_interpreter(launch.python, absolute_target(launch.target))
    launch = dataclasses.replace(
        launch, target=absolute_target(launch.target), recording=recording_path(record)
    )
    session = Session(launch, render)
    session.load()
    return session


def recording_path(record: str | Path | None) -> Path:
    if record is None:
        return folder.new_recording_path()
    path = Path(record).absolute()
    file.check_replaceable(path)
    folder.remember(path)
    return path


def is_recording(target: str) -> bool:
    path = Path(target)
    if path.suffix == file.SUFFIX or not path.is_file():
        return path.suffix == file.SUFFIX
    try:
        with path.open("rb") as opened:
            return opened.read(6) == b"SQLite"
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror}.") from None


def opening_commands(options: argparse.Namespace) -> list[str]:
    return [f"break before {node}" for node in options.before] + [
        f"break after {node}" for node in options.after
    ]


def names_in(flags: Iterable[str]) -> frozenset[str]:
    """A flag may be repeated, or list several with commas."""
    return frozenset(name.strip() for flag in flags for name in flag.split(",")) - {""}


def disabled_rules(flags: Iterable[str], target: str) -> frozenset[str]:
    """From --disable, and `disable` under [tool.graphdbg] in the program's pyproject.toml."""
    rules = names_in([*flags, *project_settings(target).get("disable", ())])
    if rules:
        from graphdbg.core.analysis.findings import RULES

        for rule in rules.difference(RULES):
            raise LoadError(
                f"There is no rule `{rule}`. {wording.suggestion(rule, sorted(RULES), 'rules')}"
            )
    return rules


def project_settings(target: str) -> dict[str, list[str]]:
    """The lists under [tool.graphdbg] in the program's pyproject.toml."""
    files = (folder / "pyproject.toml" for folder in folders_above(target))
    if not target or (project := next(filter(Path.is_file, files), None)) is None:
        return {}
    try:
        text = project.read_text("utf-8-sig", "replace")
        settings = tomllib.loads(text)["tool"]["graphdbg"] if "graphdbg" in text else {}
    except (KeyError, TypeError):
        return {}
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise LoadError(f"Cannot read {project}: {error}.") from None
    if type(settings) is not dict or not all(
        name in ("disable", "live", "tools") and type(value) is list
        for name, value in settings.items()
    ):
        raise LoadError(
            f'[tool.graphdbg] in {project} takes three lists: disable = ["rule", ...],'
            ' live = ["name", ...] and tools = ["module:function", ...].'
        )
    return {name: [str(each) for each in value] for name, value in settings.items()}


def call_options(live: Iterable[str], tools: Iterable[str], target: str) -> dict[str, Any]:
    """The fields of a `Launch` that --live and --tool set, with those of the project."""
    settings = project_settings(target)
    names = names_in([*live, *settings.get("live", ())])
    functions = tuple(dict.fromkeys([*tools, *settings.get("tools", ())]))
    for function in functions:
        if not re.fullmatch(r"[\w.-]+:[\w.]+", function):
            raise LoadError(f"Name a tool as MODULE:FUNCTION, as in shop:pay, not `{function}`.")
    return {"replay": ReplayChoices(names - {"none"}), "tools": functions}


def _json(text: str | None, flag: str) -> Any:
    if text is None:
        return None
    if text.startswith("@"):
        return read_json(Path(text[1:]).expanduser())
    if text.lower().endswith(".json"):
        raise LoadError(f"{flag} takes JSON. To read it from a file, write {flag} @{text}")
    return parse_json(text, flag)


def absolute_target(target: str) -> str:
    """The program may change folder, and a recording may be opened from another."""
    place, name = split_target(target)
    if not place or not Path(place).exists():
        return target
    return str(Path(place).absolute()) + (f":{name}" if name else "")
