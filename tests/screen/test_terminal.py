"""The real command in a real terminal."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios

import pytest

from driving import GRAPHDBG, eventually, run
from screen.programs import CHAIN

LEAVE_THE_ALTERNATE_SCREEN = b"\x1b[?1049l"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "status"), [("q", 0), ("SIGTERM", 143), ("closed", 129), ("closed silently", 129)]
)
def test_every_way_out_restores_the_terminal_and_leaves_a_recording(project, ending, status):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    modes, recording = termios.tcgetattr(theirs), project.folder / "run.graphdbg"
    words = project.write(CHAIN), "--engine", "native", "--input", "{}", "--record", recording
    process = subprocess.Popen(
        [*GRAPHDBG, *words], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )
    written = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            written.extend(os.read(ours, 65536))
        return text in written

    try:
        eventually(lambda: shows(b"About to run"))
        os.write(ours, b"n")
        eventually(lambda: shows(b"step 2"))
        if ending.startswith("closed"):
            os.close(ours)
            if ending == "closed":
                process.send_signal(signal.SIGHUP)
        else:
            os.write(ours, b"q") if ending == "q" else process.terminate()
            eventually(lambda: shows(LEAVE_THE_ALTERNATE_SCREEN))
        assert process.wait(30) == status
    finally:
        process.kill()
    if not ending.startswith("closed"):
        assert termios.tcgetattr(theirs) == modes
        os.close(ours)
    os.close(theirs)
    assert run(recording).summary["state"] == {"log": ["a"]}
