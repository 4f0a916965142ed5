"""`graphdbg FOLDER`: which targets are folders of recordings, and opening the list on one."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from graphdbg.cli.opening import open_session, opening_commands
from graphdbg.core.debug.run_folder import RunFolder
from graphdbg.core.debug.session import Session
from graphdbg.core.protocol import Launch
from graphdbg.core.recording import file
from graphdbg.core.recording.journal import DEFAULT_FOLDER
from graphdbg.core.targets import PROJECT_FILE, programs

if TYPE_CHECKING:
    from graphdbg.tui.folder_app import FolderApp


def is_run_folder(target: str | None) -> bool:
    """One that has recordings and is no project's; or an empty one, which the list will follow."""
    path = Path(target or PROJECT_FILE)
    if not path.is_dir():
        return path.name == DEFAULT_FOLDER and not path.exists()
    if (path / PROJECT_FILE).is_file():
        return False
    return any(path.glob(f"*{file.SUFFIX}")) or not any(path.glob("[!.]*"))


def browse_app(launch: Launch, options: argparse.Namespace) -> FolderApp:
    from graphdbg.tui.folder_app import FolderApp

    def open_file(path: Path) -> Session:
        return open_session(dataclasses.replace(launch, target=str(path)), None, options.program)

    if options.program:
        programs(options.program)
    folder, commands = RunFolder(Path(launch.target)), opening_commands(options) + options.commands
    return FolderApp(folder, launch.target, open_file, launch.disabled_rules, commands)


def browse(launch: Launch, options: argparse.Namespace) -> int:
    from graphdbg.tui.app import run_app

    app = browse_app(launch, options)
    try:
        return run_app(app)
    finally:
        app.close_session()
