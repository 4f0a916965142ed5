"""The list of runs: of a folder, while it grows, and of a debugged script."""

import contextlib
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from graphdbg import record
from graphdbg.cli import arguments
from graphdbg.cli.browse import browse_app, is_run_folder
from graphdbg.cli.main import main
from graphdbg.cli.opening import launch_from
from graphdbg.core.analysis import run_list
from graphdbg.core.debuggee.pytest_watch import PytestVerdict
from graphdbg.core.debuggee.record.process import this_process
from graphdbg.tui.rows import runs as run_rows
from screen import using

SHOP = """
import threading
from typing import TypedDict
from graphdbg.core import END, START, StateGraph

class Order(TypedDict, total=False):
    note: str
    parts: int
    share: int

gate = threading.Event()

def split(state, config):
    if state["note"] == "slow":
        gate.wait(60)
    return {"share": config["configurable"].get("total", 12) // state["parts"]}

builder = StateGraph(Order).add_node(split).add_edge(START, "split").add_edge("split", END)
graph = builder.compile(name="shop")

def order(note, parts=2, **settings):
    try:
        graph.invoke({"note": note, "parts": parts}, {"configurable": settings})
    except ZeroDivisionError:
        pass
"""


class Browser(using.User):
    """A user of `graphdbg FOLDER`."""

    @property
    def session(self):
        return self.app.client.session

    def start(self, *words):
        options = arguments.parse([str(word) for word in words])
        return browse_app(launch_from(options, console=True), options)

    def end(self):
        self.app.close_session()

    def wait(self):
        runs = self.app.runs
        if self.app.main in self.app.screen_stack:
            return super().wait()
        self.until(lambda: runs.listing.query == runs.feed.query and not runs.listing.is_loading)
        self._run(self.pilot.pause())
        return self

    def open(self):
        self.tap("enter")
        self.until(lambda: self.app.screen is self.app.main and self.app.main.is_mounted)
        self.wait()

    @property
    def notes(self):
        return [run.summary.message.split('"')[3] for run in self.app.runs.listing.runs]


@pytest.fixture
def browse():
    with contextlib.ExitStack() as users:

        def browse(**options):
            user = Browser(".graphdbg", **options)
            users.callback(user.close)
            return user.wait()

        yield browse


@pytest.fixture
def shop(monkeypatch):
    """A program's names. Its runs belong to no test until one says so."""
    monkeypatch.setattr("graphdbg.core.debuggee.record.origins.running_test", lambda: "")
    Path("shop.py").write_text(SHOP)
    with record():
        yield runpy.run_path(str(Path("shop.py").absolute()))


def flush():
    this_process().flush()


def test_filter_sort_open_and_come_back(shop, browse):
    for note, parts, thread in ("tea", 2, "ann"), ("[b]pot", 0, "bo"), ("cup", 3, "ann"):
        shop["order"](note, parts, thread_id=thread)
    with record():
        shop["order"]("tea set", 4)
    flush()
    user = browse(size=(80, 24))
    assert user.notes == ["tea set", "cup", "[b]pot", "tea"]
    user.sees("4 runs", "1 failed", "[b]pot")

    user.press("f")
    user.sees("1 of 4", "ZeroDivisionError")
    user.press("escape", "home")
    user.sees("Answer", '"share": 3')
    user.press("/", "T", "E", "a")
    assert user.notes == ["tea set", "tea"]
    user.press("z")
    user.sees("No run matches")
    user.press("backspace", "enter", "down")
    user.open()
    assert (user.session.position.status, user.app.main.state.run_name) == (
        "finished",
        "thread ann",
    )
    assert user.session.evaluate("share").describe() == "6"
    assert "branch" not in user.text(), "other threads are no forks of this one"

    first = user.session
    user.press("L")
    assert (user.notes, user.app.runs.selected.number) == (["tea set", "tea"], 1)
    user.press("escape", "up")
    user.open()
    assert (user.session, first.position.status) == (first, "failed")
    user.press("L", "home")
    user.open()
    assert user.session.evaluate("share").describe() == "3"
    user.press("L", "L")
    user.sees("FINISHED")
    user.press("L", "s")
    user.enter("findings")
    user.sees("most findings first")


@pytest.mark.slow
def test_it_follows_a_live_process(shop, browse):
    Path(".graphdbg").mkdir()
    user = browse()
    user.sees("There are no runs here yet")
    user.press("enter", "down", "t")
    shop["order"]("first")
    slow = threading.Thread(target=shop["order"], args=["slow"])
    slow.start()
    try:
        user.sees("2 runs", "1 running")
        user.open()
        user.press("L")
    finally:
        shop["gate"].set()
        slow.join()
    user.until(lambda: "running" not in user.header)
    user.open()
    assert user.session.position.status == "finished"

    user.press("L", "down")
    shop["order"]("third")
    user.sees("3 runs")
    assert "first" in user.app.runs.selected.summary.message
    user.press("home")
    shop["order"]("fourth")
    user.sees("4 runs")
    assert "fourth" in user.app.runs.selected.summary.message

    (file,) = Path(".graphdbg").glob("runs-*")
    Path(".graphdbg/bad.graphdbg").write_text("no recording")
    user.sees("bad.graphdbg")
    file.unlink()
    user.sees("0 runs")


@pytest.mark.slow
def test_a_fork_asks_before_it_runs_the_program(browse):
    Path("shop.py").write_text(SHOP)
    script = "from shop import order; order('other', thread_id='bo'); order('tea', total=100)"
    python = sys.executable
    subprocess.check_call([python, "-m", "graphdbg", "record", "--", python, "-c", script])
    user = browse()
    user.open()
    user.press("e")
    user.sees("Fork this run?", "shop.py", "config total")
    user.press("escape")
    assert not user.session.has_program
    user.press("F", "enter")
    user.sees("Give each a value")
    user.enter("60")
    user.sees("Forks will run")
    user.press("M")
    user.sees("What if config.configurable.total had been", "60")
    user.press("escape")
    for line in "reverse-next", "set parts = 3", "continue":
        user.command(line)
    assert user.session.evaluate("share").describe() == "20"
    assert len(user.app.main.state.branches) == 2
    user.press("}")
    assert user.session.evaluate("share").describe() == "50"
    user.press("d")
    user.sees("Compare", "parts")


@pytest.mark.slow
def test_the_runs_of_a_debugged_script(launch):
    Path("shop.py").write_text(SHOP + "\nfor parts in 1, 2, 3:\n    order(f'for {parts}', parts)")
    user = launch("shop.py", "-c", "continue")
    assert "L runs" in user.footer
    user.press("L")
    user.sees("3 runs", "for 1", "Run 3")
    user.press("end", "enter")
    assert user.session.evaluate("share").describe() == "12"
    user.press("L")
    user.sees("Run 1")
    user.press("escape")
    assert user.app.screen is user.main


def test_which_folders_are_listed(capsys):
    for folder, file in ("empty", ".gitignore"), ("kept", "a.graphdbg"), ("code", "app.py"):
        Path(folder).mkdir()
        Path(folder, file).touch()
    assert list(map(is_run_folder, ["empty", "kept", "code", None])) == [True, True, False, False]
    assert main(["kept"]) == 2
    assert "use `graphdbg runs kept`" in capsys.readouterr().err
    Path("kept/langgraph.json").touch()
    assert not is_run_folder("kept")


@pytest.mark.parametrize(("size", "keys"), [((80, 24), ["down"]), ((120, 36), ["T", "g", "down"])])
def test_how_a_suite_looks(shop, browse, picture, monkeypatch, size, keys):
    graph = runpy.run_path(str(Path(__file__).with_name("support_agent.py")))["graph"]
    recorder = this_process().recorders[-1]
    monkeypatch.setattr(type(recorder.destination), "new_path", lambda d: d.path / "a.graphdbg")
    for name, said, limit, failure in [
        ("test_late_orders", "Where is my order?", 4, None),
        ("test_refund", "My kettle arrived cracked.", 50, AssertionError("assert 0 == 1")),
        ("test_polite[thanks]", "Thank you for the kettle", 50, None),
    ]:
        test = f"tests/test_support.py::{name}"
        monkeypatch.setattr("graphdbg.core.debuggee.record.origins.running_test", test.__str__)
        config = {"configurable": {"thread_id": name[5:]}, "recursion_limit": limit}
        with contextlib.suppress(RecursionError):
            graph.invoke({"messages": said}, config)
        recorder.note_verdict(PytestVerdict(test, "failed" if failure else "passed", failure))
    flush()
    monkeypatch.setattr(run_list, "duration_text", lambda seconds: "1.2 s")
    monkeypatch.setattr(run_list, "_time_text", lambda when: "09:41:07")
    monkeypatch.setattr(run_rows, "_date_text", lambda when: "Mar 02 09:41:07")
    user = browse(size=size)
    user.until(lambda: not user.app.runs.listing.unreviewed)
    user.press(*keys)
    user.sees("AssertionError: assert 0 == 1", "Answer")
    picture(user, "list")
