"""A user at a real terminal."""

import json
import os
import select
import subprocess
import termios

from driving import eventually


class Terminal:
    """A command, on a pseudo-terminal."""

    def __init__(self, *command):
        self.ours, self.theirs = os.openpty()
        termios.tcsetwinsize(self.theirs, (30, 100))
        self.modes = termios.tcgetattr(self.theirs)
        self.process = subprocess.Popen(
            command,
            env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            preexec_fn=lambda: os.login_tty(self.theirs),
        )
        self.shown = bytearray()
        self._answered = 0

    def close(self):
        self.process.kill()
        os.close(self.ours)
        os.close(self.theirs)

    def read(self):
        while select.select([self.ours], [], [], 0)[0]:
            self.shown.extend(os.read(self.ours, 65536))
        return self.shown

    def answer(self, prompt, keys):
        """Wait for the prompt to be shown since the last answer, then type."""
        eventually(lambda: prompt in self.read()[self._answered :], 60)
        self._answered = len(self.shown)
        os.write(self.ours, keys)

    def finish(self):
        eventually(lambda: self.read() and self.process.poll() is not None)
        self.read()  # It may have printed more just before it ended.
        assert termios.tcgetattr(self.theirs) == self.modes
        return self.process.returncode

    @property
    def summary(self):
        return json.loads(self.read()[self.shown.rindex(b'{"type": "summary"') :])
