from collections import Counter

import pytest
from rich.cells import cell_len

from drawing.graphs import REALISTIC, chain, draw, graph, picture, random_graph, realistic
from drawing.reader import read_edges
from graphdbg.core.diagram import diagram_of
from graphdbg.core.topology import END, START, Router
from graphdbg.core.trail import Trail
from graphdbg.renderers.graph.fit import Request, best_fit
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.text import visible

densities = pytest.mark.parametrize("density", ["full", "compact"])


def declared(topology, path=()):
    for edge in topology.edges:
        yield (*path, edge.source), (*path, edge.target)
    for node in topology.nodes:
        if node.subgraph:
            yield from declared(node.subgraph, (*path, node.name))


@densities
@pytest.mark.parametrize("max_width", [None, 34])
def test_the_glyphs_show_exactly_the_edges_of_random_graphs(density, max_width):
    for seed in range(60):
        topology = random_graph(seed)
        drawing, rows = draw(topology, density, max_width=max_width)
        assert read_edges(drawing, rows) == set(declared(topology)), seed
        assert {cell_len(row) for row in rows} == {drawing.width}, seed


@pytest.mark.parametrize("name", REALISTIC)
def test_realistic_graphs_show_every_name_and_label(name):
    topology = realistic(name)
    text = picture(topology, "compact")
    assert [path for path in topology.paths() if path[-1] not in text] == []
    assert [link for link in diagram_of(topology).all_links() if link.label not in text] == []


def test_the_roomiest_density_that_fits_is_chosen():
    diagram = diagram_of(chain(*"abcdef"))
    assert best_fit(Request(diagram, pane=(50, 27))).density == "full"
    small = best_fit(Request(diagram, pane=(34, 16)))
    assert (small.density, small.height) == ("compact", 15)


def test_an_unknown_router_is_marked_and_gets_no_edges_until_they_are_seen():
    topology = graph((START, "a"), strays=["b"], routers=(Router("a", "pick"),))
    assert "a ⇢?" in picture(topology)
    assert "END" not in picture(topology)
    assert read_edges(*draw(topology)) == {((START,), ("a",))}
    seen = Marks(trail=Trail(hops=Counter({(("a",), ("b",), "route"): 1})))
    assert "▽" in picture(topology, marks=seen)


def test_a_send_restyles_the_route_that_it_took():
    topology = graph((START, "a"), ("a", "b", "route"), ("b", END))
    marks = Marks(trail=Trail(hops=Counter({(("a",), ("b",), "send"): 3})))
    assert draw(topology, marks=marks)[0] == draw(topology)[0]
    assert "⇊" in picture(topology, marks=marks)


@densities
def test_a_folded_subgraph_sums_up_its_marks(density):
    topology = chain("sub", subgraphs={"sub": chain("inner")})
    path = ("sub", "inner")
    marks = Marks(status={path: "failed"}, findings={path: "warning"}, break_before={path})
    text = picture(topology, density, marks, folded=frozenset({("sub",)}))
    assert "inner" not in text
    assert {"✗", "⚠", "○"} <= set(text)


def test_harmful_characters_are_spelt_out():
    assert visible("a\x1b[0m\n\u202e\ud800") == r"a\x1b[0m\n\u202e\ud800"
    assert visible("a\r\n\tb\x07", multiline=True) == "a\n    b\\x07"
