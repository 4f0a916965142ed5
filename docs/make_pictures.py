"""Make screen.svg and graph.svg from the real product: `python docs/make_pictures.py`."""

import asyncio
import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from graphdbg.cli import demos
from graphdbg.cli.api import Debugger
from graphdbg.cli.opening import open_session
from graphdbg.core.debug.session import Session
from graphdbg.core.protocol import Launch
from graphdbg.tui.app import DebuggerApp

DOCS = Path(__file__).resolve().parent
SIZE = 144, 38
STORIES = {
    "tour": ["continue", f'export "{DOCS / "graph.svg"}"'],
    "support_desk": [
        "continue",
        "request 7 messages[0].content = 'Prices are in cents.'",
        "break call issue_refund",
        "continue",
    ],
}


async def photograph(app: DebuggerApp) -> str:
    async with app.run_test(size=SIZE) as pilot:
        while not (app.main.state.at and app.main.graph.is_drawn):
            await pilot.pause(0.1)
        await pilot.press("escape", "0")
        await pilot.pause(0.5)
        return app.export_screenshot(title="graphdbg demo support_desk", simplify=True)


@contextlib.contextmanager
def played(sample: str, folder: str) -> Iterator[Session]:
    launch = Launch(str(demos.find(sample)), console=True)
    with contextlib.closing(open_session(launch, Path(folder, f"{sample}.graphdbg"))) as session:
        debugger = Debugger(session)
        debugger.open()
        for command in STORIES[sample]:
            if not (reply := debugger.do(command)).ok:
                raise SystemExit(f"{command}: {reply.text}")
        yield session


def main() -> None:
    # A state folder of its own keeps the user's theme and breakpoints out of the picture.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        with played("tour", folder), played("support_desk", folder) as session:
            picture = asyncio.run(photograph(DebuggerApp(session)))
    (DOCS / "screen.svg").write_text(portable(picture), encoding="utf-8")


def portable(picture: str) -> str:
    """Fetch no web font, and keep to the grid in viewers that do not stretch text to fit it."""
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "'DejaVu Sans Mono', Menlo, Consolas,")
    picture = picture.replace("font-size: 20px", "font-size: 20.26px")
    return picture.replace("<text ", '<text xml:space="preserve" ')


if __name__ == "__main__":
    main()
