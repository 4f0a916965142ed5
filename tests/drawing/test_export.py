from collections import Counter
from xml.etree import ElementTree

import pytest

from drawing.graphs import chain, graph, realistic
from graphdbg.core.diagram import Trail
from graphdbg.renderers.export import FORMATS, render
from graphdbg.renderers.text import visible

AWKWARD = ["a:b:c", "end\\", "<b>", r"\N", '"q"', "&amp;", "\x1b[0m", "x]", "检索", "it's"]


def texts(svg):
    return [e.text for e in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("format", FORMATS)
def test_exports_are_quiet_and_repeatable(format, capfd):
    assert render(realistic("nested"), format) == render(realistic("nested"), format) != b""
    assert capfd.readouterr() == ("", "")


def test_any_name_stays_text():
    assert set(map(visible, AWKWARD)) <= set(texts(render(chain(*AWKWARD), "svg")))
    assert b'["#60;b#62;"]' in render(chain(*AWKWARD), "mmd")


def test_an_empty_graph_has_only_its_start():
    assert render(graph(), "txt") == b"( START )\n"
    assert "START" in texts(render(graph(), "svg"))


@pytest.mark.parametrize("format", ["dot", "mmd", "txt"])
def test_once_goes_without_saying(format):
    trail = Trail(Counter({("a",): 1}), {("a",): 1.5}, Counter({(("a",), ("b",), "fixed"): 1}))
    assert "×1" not in render(chain("a", "b"), format, trail).decode()


@pytest.mark.parametrize("format", ["svg", "dot", "mmd", "txt"])
def test_a_trail_adds_counts_and_times(format):
    trail = Trail(Counter({("a",): 3}), {("a",): 1.5}, Counter({(("a",), ("b",), "fixed"): 3}))
    text = render(chain("a", "b"), format, trail).decode()
    assert "×3" in text
    assert "1.5s" in text
