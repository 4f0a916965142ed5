"""The list of runs on the screen, in a folder of 100,000 beside one of 240."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from timing import GRAPHDBG, HERE, SCRATCH, duration, row, table

from debugger import Terminal

CHATS, RUNS_IN_A_CHAT, COPIES = 12, 20, 417
READING_SECONDS = 1.5
"""How long a person looks at the list before opening a run."""


def folders():
    few, many = Path(SCRATCH.name, "few"), Path(SCRATCH.name, "many")
    words = [*GRAPHDBG, "record", "--to", few, "--", sys.executable, HERE / "chats.py"]
    threads = "".join(f"user-{number}\n" for number in range(CHATS))
    subprocess.run(words, input=threads, text=True, check=True, stdout=subprocess.DEVNULL)
    many.mkdir()
    for number in range(COPIES):
        for path in few.glob("*.graphdbg"):
            shutil.copy(path, many / f"{number}-{path.name}")
    return (few, 1), (many, COPIES)


def filter_time(terminal, key, count):
    times = []
    for _ in range(5):
        times.append(terminal.press(key).see(count))
        terminal.press("\x7f").settle()
    return statistics.median(times)


def browse(folder, copies):
    runs = CHATS * RUNS_IN_A_CHAT * copies
    terminal = Terminal(folder)
    times = {"Launch to the first runs": terminal.see("finished")}
    times["Launch to all the runs"] = terminal.see("RUNS")
    time.sleep(READING_SECONDS)
    terminal.settle()
    times["Open a run"] = terminal.press("\r").see("FINISHED")
    terminal.settle()
    terminal.press("L").settle()
    terminal.press("/").settle()
    times["A filter that keeps them all"] = filter_time(terminal, "u", f"{runs:,} of {runs:,}")
    terminal.press("user-").settle()
    times["One that keeps a twelfth"] = filter_time(terminal, "7", f"{runs // CHATS:,} of")
    terminal.press("\r").settle()
    terminal.quit()
    return times


def main():
    few, many = (browse(*each) for each in folders())
    table("The list of runs", "240 runs", "100,080 runs")
    for title in few:
        row(title, duration(few[title]), duration(many[title]))
