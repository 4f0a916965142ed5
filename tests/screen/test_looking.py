"""Finding things out, and changing them."""

import subprocess
import sys

import pytest

from graphdbg.core.debug.commands import Refusal
from screen.programs import CHAIN, FRAGILE, LOOP, ORDER

DATA = """
class Data(TypedDict, total=False):
    rows: list[dict[str, int]]
    text: str
    prices: dict[str, int]

def fill(state):
    rows = [{"square": n * n} for n in range(25_000)]
    return {"rows": rows, "text": "start " + "x" * 100_000 + " finish", "prices": {"tea": 2}}

builder = StateGraph(Data).add_node(fill).add_node("more", lambda s: {"prices": {"tea": 3}})
graph = builder.add_edge(START, "fill").add_edge("fill", "more").compile()
"""


@pytest.mark.slow
def test_the_tree_pages_searches_copies_and_stays_open_through_time(debug):
    user = debug(DATA, "-c", "next", input="{}")
    user.press("2", "right")
    user.sees("list[25,000]", "0 … 9,999", "20,000 … 24,999", pane="state")

    user.tap("/")
    user.enter(str(12_345**2))
    user.sees("square 152399025", pane="state")
    user.press("Y")
    assert user.app.clipboard == "rows[12345].square"
    user.press("left", "y")
    assert user.app.clipboard == "{'square': 152399025}"

    user.press("n", "[", "[", "]", "/", "enter")
    user.sees("square 152399025", pane="state")


@pytest.mark.slow
def test_a_long_text_is_read_a_part_at_a_time(debug):
    user = debug(DATA, "-c", "next", input="{}")
    user.press("2", "down", "enter")
    user.sees("▾ text str[100,013]", "xxxxxxxx", pane="state")
    user.press("v")
    user.sees("text str[100,013]", "start", "characters 0 to 40,000 of 100,013")
    user.press("left", "end")
    user.sees("finish", "characters 80,000 to 100,013")


@pytest.mark.slow
def test_a_message_s_text_in_the_state_is_read_and_copied_as_text(debug):
    source = """
    from langchain_core.messages import AIMessage

    def answer(state):
        return {"log": [AIMessage("The first line of it,\\nand then the second").text]}

    graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile()
    """
    user = debug(source, "-c", "continue", size=(200, 50))
    user.press("2", "right", "down", "y", "v")
    assert user.app.clipboard == "The first line of it,\nand then the second"
    user.sees("│ and then the second │")


@pytest.mark.slow
def test_items_are_added_and_removed(debug):
    user = debug(DATA, "-c", "next", input="{}")
    user.press("2", "end", "+")
    user.enter("scone: 1 + 3")
    user.sees('{"tea": 2, "scone": 4}', pane="state")
    user.press("right", "down", "-")
    assert "tea" not in user.text("state")


@pytest.mark.slow
def test_a_write_is_changed_before_the_merge_and_a_value_in_the_editor(debug, editor):
    user = debug(ORDER, "-c", "step", "-c", "step")
    user.click("out n", pane="step")
    user.press("e")
    user.sees("write n", "before the merge")
    editor("40", "70")
    user.press("ctrl+o", "enter", "n")
    user.sees("n 70", pane="state")


@pytest.mark.slow
def test_goto_replaces_the_plan(debug, project):
    user = debug(CHAIN)
    user.press("g")
    user.enter("c")
    user.press("c")
    assert project.calls == ["c"]


@pytest.mark.slow
def test_blame_and_why_offer_to_jump(debug):
    user = debug(ORDER, "-c", "continue")
    user.press("2", "down", "B")
    user.sees("n = 40 was written by price in step 1", "J jumps there")
    user.press("J")
    user.sees("✓ price", pane="step")
    assert "IN THE PAST step 1" in user.header

    user.press("c")
    user.click("approve", pane="graph")
    user.press("W")
    user.sees("size returned 'small' after price")


@pytest.mark.slow
def test_a_watchpoint_stops_and_a_condition_is_added_in_the_pane(debug):
    user = debug(LOOP)
    user.press("2", "down", "w", "8", "e")
    user.enter(" if n == 7")
    user.press("c")
    assert "step 7" in user.header
    user.sees("2 watch n if n == 7 stopped 1×", pane="breakpoints")
    assert "1 watch" not in user.text("breakpoints")
    user.press("enter")
    user.sees("○ 2 watch n if n == 7 off", pane="breakpoints")


@pytest.mark.slow
def test_two_branches_are_compared(debug):
    user = debug(ORDER, "-c", "c", "-c", "rewind 1", "-c", "set n = 500", "-c", "c")
    user.click("ship", pane="timeline", control=True)
    user.sees("They part after checkpoint 1", "~ n: 40 → 500", '+ log[1] = "approve"')
    user.sees("checkpoint 2 step 2, ship, on main")
    user.press("up")
    user.until(lambda: "~ n" not in user.text())


@pytest.mark.slow
def test_a_long_loop_is_folded_and_searched_and_its_output_follows_the_cursor(debug):
    user = debug(LOOP, "-c", "continue")
    user.sees("● count ─ ↻ … ─ ● count", pane="timeline")
    user.press(":")
    user.sees("0 input", "↻ 3…297", "300 count", "for rewind and diff", pane="timeline")
    user.press("escape")
    user.press("7")
    user.sees("count │ count 299", pane="console")
    user.press("home")
    user.sees("count │ count 0", "more below", pane="console")
    user.press("pagedown", "up", "end", "/")
    user.enter("123")
    user.sees("IN THE PAST step 124")
    user.sees("count │ count 122", pane="console")
    assert "count 123" not in user.text("console")


def test_a_command_comes_before_the_output_that_it_caused(debug):
    user = debug(LOOP, "-c", "next", "-c", "next", "-c", "print n")
    said = [row.strip("│ ") for row in user.text("console").split("\n")[1:7]]
    assert said == ["› next", "count │ count 0", "› next", "count │ count 1", "› print n", "2"]


@pytest.mark.slow
def test_the_command_line_completes_and_recalls(debug):
    user = debug(ORDER, "-c", "next")
    user.tap(":", "p", "r", "tab", "l", "tab")
    user.enter(" + ['x']")
    user.sees("› print log + ['x']", '["priced", "x"]', pane="console")
    user.tap(":", "up")
    assert user.footer == ": print log + ['x']"
    user.press("escape")
    user.command("brake price")
    user.sees("There is no command brake. Did you mean break?")


@pytest.mark.slow
def test_the_palette_and_the_help_offer_the_actions(debug):
    user = debug(CHAIN)
    user.press("?")
    user.sees("Step out of the subgraph")
    user.press("escape", "ctrl+p")
    user.type("next super-step")
    user.sees("n Next: to the next super-step")
    user.press("enter")
    user.sees("step 2 PLAN")
    user.click("s step")
    assert "EXECUTE" in user.header


@pytest.mark.slow
def test_code_is_fixed_in_the_editor_and_reloaded_without_repeating_steps(debug, editor, project):
    user = debug(FRAGILE, "-c", "continue")
    editor('get("n", 0)', 'get("n", 3)')
    user.press("o")
    user.sees("app.py changed", "ctrl+r reload")
    user.press("ctrl+r", "c")
    user.sees('["first", "4"]', pane="state")
    assert project.calls == ["first", "divide", "divide"]
    assert "changed" not in user.header


@pytest.mark.slow
def test_the_selected_node_becomes_a_test(debug, tmp_path):
    user = debug(CHAIN.replace('edge("a", "b")', 'edge(START, "b")'), "-c", "step")
    user.press("n", "N")
    user.click(" b ", pane="graph")
    user.press("x", *["up"] * 4, "enter")
    user.sees("Wrote a test of b to test_b.py")
    assert "run_node(['b']" in (tmp_path / "test_b.py").read_text()


@pytest.mark.slow
def test_a_finding_is_announced_marked_and_jumped_to(debug):
    user = debug(CHAIN.replace("graph = b", 'builder.add_node("lost", mark("lost"))\ngraph = b'))
    user.sees("Findings 1", "for the findings")
    user.sees("input ⚠", pane="timeline")
    user.press("c", "6")
    user.sees("⚠ unreachable-node warning", pane="findings")
    user.press("enter")
    assert "IN THE PAST" in user.header


@pytest.mark.slow
def test_the_rest_of_a_long_notice_is_in_the_console(debug):
    user = debug(CHAIN)
    user.app.client.report(Refusal("word " * 150 + "finis"))
    user.sees("for the rest, in the Console")
    user.press("7")
    user.sees("finis", pane="console")


def test_a_forks_own_finding_is_announced_too(debug):
    source = """
    builder = StateGraph(State).add_node("a", lambda state: {f"odd{state['n']}": 1})
    graph = builder.add_edge(START, "a").compile()
    """
    user = debug(source, input='{"n": 1}')
    user.press("c")
    user.sees("odd1", "for the findings")
    for line in "rewind 0", "set n = 2":
        user.command(line)
    user.press("c")
    user.sees("odd2", "for the findings")


def test_markup_and_escape_sequences_stay_text_everywhere(debug):
    hostile = r"""
    ODD = "[/INST][@click=app.quit]\x1b[31m"

    def odd(state):
        print(ODD)
        raise ValueError(ODD)

    builder = StateGraph(State).add_node("[/b]", mark(ODD)).add_node("[red]", odd)
    graph = builder.add_edge(START, "[/b]").add_edge("[/b]", "[red]").compile(name="[/i]")
    """
    user = debug(hostile, "-c", "continue", size=(200, 60))
    user.sees(r"ValueError: [/INST][@click=app.quit]\x1b[31m", pane="step")
    user.sees(r"[red] │ [/INST][@click=app.quit]\x1b[31m", pane="console")
    user.sees("◉ [/b]", pane="timeline")
    for keys in ["b", "8"], ["2", "right", "down", "v"], ["e"], ["g"], ["d"], ["x"]:
        user.press(*keys)
        assert "\x1b" not in user.text()
        user.press("escape")
    user.sees("1 break [red]", pane="breakpoints")


@pytest.mark.slow
def test_a_pane_is_maximised_and_the_screen_survives_any_size(debug):
    user = debug(ORDER, "-c", "next")
    user.click("Source")
    user.press("z")
    assert "Timeline" not in user.text()
    assert user.main.panes["source"].size.width == 118
    user.press("5")
    user.sees("PLAN ship")
    user.press("escape")
    for size in (20, 6), (200, 60), (80, 24):
        user.resize(*size)
    user.sees("PLAN ship", "◉ price", "? help")


def test_the_first_frame_needs_no_heavy_library():
    heavy = {
        "pydantic",
        "pygraphviz",
        "langgraph",
        "graphdbg.tui.dialogs",
        "pygments.lexers.python",
    }
    script = f"import sys, graphdbg.tui.app; print({heavy!r} & sys.modules.keys())"
    loaded = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert loaded.stdout == "set()\n", loaded.stderr


@pytest.mark.slow
def test_a_field_that_nothing_has_set_shows_its_default(debug):
    source = """
    @dataclasses.dataclass
    class Trip:
        town: str = ""
        nights: int = 3

    graph = StateGraph(Trip).add_node("a", lambda s: {}).add_edge(START, "a").add_edge("a", END)
    """
    assert "nights 3 default" in debug(source, input='{"town": "Oslo"}').text("state")
