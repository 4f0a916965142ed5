from collections import Counter

import pytest
from rich.cells import cell_len

from drawing.graphs import REALISTIC, chain, draw, graph, picture, random_graph, realistic
from drawing.reader import read_edges
from graphdbg.core.diagram import CONDITIONAL, diagram_of
from graphdbg.core.topology import END, START, Router
from graphdbg.core.trail import Trail
from graphdbg.renderers.graph.fit import Request, best_fit
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.text import visible

densities = pytest.mark.parametrize("density", ["full", "compact"])
arrangements = pytest.mark.parametrize("stacked", [False, True], ids=["layers", "stack"])


def declared(topology, path=()):
    for edge in topology.edges:
        yield (*path, edge.source), (*path, edge.target), edge.kind in CONDITIONAL
    for node in topology.nodes:
        if node.subgraph:
            yield from declared(node.subgraph, (*path, node.name))


def assert_reads_back(topology, density, stacked):
    drawing, rows = draw(topology, density, stacked=stacked, longest=None)
    edges = read_edges(drawing, rows)
    assert {edge[:3] for edge in edges} == set(declared(topology)), "\n".join(rows)
    links = diagram_of(topology).all_links()
    captioned = {(*link[:2], link.kind in CONDITIONAL, link.caption()) for link in links}
    assert edges == captioned, "\n".join(rows)
    assert {cell_len(row) for row in rows} == {drawing.width}


@densities
@arrangements
def test_the_glyphs_show_exactly_the_edges_kinds_and_labels_of_random_graphs(density, stacked):
    for seed in range(60):
        assert_reads_back(random_graph(seed), density, stacked)


@densities
@arrangements
@pytest.mark.parametrize("name", [name for name in REALISTIC if not name.startswith("gen")])
def test_realistic_graphs_read_back(name, density, stacked):
    assert_reads_back(realistic(name), density, stacked)


@pytest.mark.parametrize("name", REALISTIC)
def test_realistic_graphs_show_every_name_and_label(name):
    topology = realistic(name)
    text = picture(topology, "compact")
    assert [path for path in topology.paths() if path[-1] not in text] == []
    assert [link for link in diagram_of(topology).all_links() if link.label not in text] == []


def test_the_roomiest_density_that_fits_is_chosen():
    diagram = diagram_of(chain(*"abcdef"))
    assert best_fit(Request(diagram, pane=(50, 28))).density == "full"
    small = best_fit(Request(diagram, pane=(34, 16)))
    assert (small.density, small.height) == ("compact", 15)


def test_an_unknown_router_is_marked_and_gets_no_edges_until_they_are_seen():
    topology = graph((START, "a"), strays=["b"], routers=(Router("a", "pick"),))
    assert "a ⇢?" in picture(topology)
    assert "END" not in picture(topology)
    assert read_edges(*draw(topology)) == {((START,), ("a",), False, "")}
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
