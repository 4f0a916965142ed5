"""Use the screen as a person does: press keys, and look."""

import asyncio
import contextlib
import time

from textual import events

from graphdbg.cli import arguments
from graphdbg.cli.opening import launch_from, open_session, opening_commands
from graphdbg.tui.app import DebuggerApp

PATIENCE = 60
KEY_NAMES = {":": "colon", " ": "space", "\r": "enter", "=": "equals_sign"}


def make_app(*words):
    """As `graphdbg WORDS` would. The caller closes the session."""
    options = arguments.parse([str(word) for word in words])
    session = open_session(launch_from(options, console=True), options.record, options.program)
    return DebuggerApp(session, [*opening_commands(options), *options.commands]), session


def painted(app):
    with app._context():
        return [strip.text for strip in app.screen._compositor.render_strips()]


async def until(app, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert app.is_running, "the app has ended"
        assert time.monotonic() < deadline, "it never happened:\n" + "\n".join(painted(app))
        await asyncio.sleep(0.03)


async def settle(pilot):
    """Wait until every key has had its effect, and the screen shows it."""
    app, client = pilot.app, pilot.app.client

    def still():
        busy = client.session.activity in ("loading", "running")
        return app.type_ahead.is_idle and client.is_idle and not busy

    while True:
        await until(app, still)
        since = time.time()
        client.refresh()
        await until(app, lambda since=since: app.main.state.now >= since)
        await pilot.pause(0)
        await pilot.pause(0)
        if still() and app.main.graph.is_drawn:
            return


class User:
    """The app runs only while one of these methods does, so a test reads from top to bottom."""

    def __init__(self, *words, size=(120, 36)):
        self.app = self.start(*words)
        self._runner, self._stack = asyncio.Runner(), contextlib.AsyncExitStack()
        self.pilot = self._run(self._stack.enter_async_context(self.app.run_test(size=size)))
        self.main = self.app.main

    def start(self, *words):
        app, self.session = make_app(*words)
        return app

    def end(self):
        self.session.close()

    def _run(self, step):
        return self._runner.run(step)

    def leave(self):
        try:
            self._run(self._stack.aclose())
        finally:
            self.end()

    def close(self):
        try:
            self.leave()
        finally:
            self._runner.close()

    def wait(self):
        self._run(settle(self.pilot))
        assert "graphdbg failed" not in self.app.main.state.problem
        return self

    def until(self, condition):
        self._run(until(self.app, condition))

    def tap(self, *keys):
        """Press keys, without waiting for the program."""
        self._run(self.pilot.press(*keys))
        self._let_keys_land()

    def _let_keys_land(self):
        self.until(lambda: self.app.type_ahead.is_idle or not self.app.is_running)

    def press(self, *keys):
        for key in keys:
            self.tap(key)
            self.wait()

    def hammer(self, keys):
        """All at once, as a fast typist's keys arrive."""
        for key in keys:
            self.app.post_message(events.Key(KEY_NAMES.get(key, key), key))
        self._run(self.pilot.pause())
        self._let_keys_land()

    def deliver(self, key, pressed_at):
        """A key that was pressed at an earlier time, and only now arrives."""
        event = events.Key(key, key)
        event.time = pressed_at
        self.app.post_message(event)
        self._run(self.pilot.pause())
        self.wait()

    def type(self, text):
        self.app.post_message(events.Paste(text))
        self._run(self.pilot.pause())
        self._let_keys_land()

    def enter(self, text):
        self.type(text)
        self.press("enter")

    def command(self, line):
        self.tap(":")
        self.enter(line)

    def click(self, text, pane=None, **options):
        """On the first place that shows the text."""
        region = self.main.panes[pane].region if pane else self.app.screen.region
        for y, row in enumerate(painted(self.app)[region.y : region.bottom], region.y):
            if (x := row.find(text, region.x, region.right)) >= 0:
                self._run(self.pilot.click(offset=(x, y), **options))
                self.wait()
                return
        raise AssertionError(f"{text!r} is not on the screen:\n{self.text()}")

    def resize(self, width, height):
        self._run(self.pilot.resize_terminal(width, height))
        assert "graphdbg failed" not in self.wait().text()

    def text(self, pane=None):
        """With runs of spaces closed up."""
        rows = painted(self.app)
        if pane:
            region = self.main.panes[pane].region
            rows = [row[region.x : region.right] for row in rows[region.y : region.bottom]]
        return "\n".join(" ".join(row.split()) for row in rows)

    def photograph(self):
        with self.app._context():
            # Reading the text leaves a dialog's backdrop cached without the screen behind it.
            self.app.screen.refresh()
            return self.app.export_screenshot(simplify=True)

    def sees(self, *texts, pane=None):
        self.until(lambda: all(text in self.text(pane) for text in texts))

    @property
    def header(self):
        return self.text().split("\n")[0]

    @property
    def footer(self):
        return self.text().split("\n")[-1]
