from collections import Counter
from itertools import pairwise

import pytest
from rich.cells import cell_len

from drawing.graphs import REALISTIC, chain, draw, graph, picture, random_graph, realistic, rows_of
from drawing.reader import read_edges
from graphdbg.core.diagram import CONDITIONAL, Trail, diagram_of
from graphdbg.core.topology import END, START, Router
from graphdbg.renderers.graph.fit import LayoutRequest, best_fit
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.graph.shapes import shorten
from graphdbg.renderers.text import visible

SMALL = [name for name in REALISTIC if not name.startswith("gen")]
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
    for seed in [*range(40), 571]:
        assert_reads_back(random_graph(seed), density, stacked)


@densities
@arrangements
@pytest.mark.parametrize("name", SMALL)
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
    assert best_fit(LayoutRequest(diagram, pane=(50, 28))).density == "full"
    small = best_fit(LayoutRequest(diagram, pane=(34, 16)))
    assert (small.density, small.height) == ("compact", 15)


def fitted(topology, width, height):
    drawing = best_fit(LayoutRequest(diagram_of(topology), pane=(width, height)))
    return [row.rstrip() for row in rows_of(drawing, topology, Marks())]


def test_a_hub_is_two_combs():
    assert fitted(realistic("supervisor"), 100, 16) == [
        "       ( START )",
        "           ▼",
        "╭╌╌[  supervisor   ]◄─╮",
        "├╌▷[  researcher   ]──┤",
        "├╌▷[  coder        ]──┤",
        "├╌▷[  analyst      ]──┤",
        "├╌▷[  writer       ]──┤",
        "├╌▷[  reviewer     ]──╯",
        "╰╌ FINISH ╌╮",
        "           ▽",
        "        ( END )",
    ]


def test_branches_stand_side_by_side_if_there_is_room():
    topology = graph(*((START, name) for name in "abc"), *((name, END) for name in "abc"))
    assert any(set("abc") <= set(row) for row in fitted(topology, 60, 20))
    assert max(map(len, fitted(topology, 20, 20))) <= 20


@pytest.mark.parametrize("name", [name for name in SMALL if name != "crag"])
def test_realistic_graphs_fit_the_width_of_a_narrow_pane(name):
    """The one left out has a self loop whose label adds sixteen columns."""
    assert max(map(cell_len, fitted(realistic(name), 36, 16))) <= 36


def test_a_vast_fan_is_a_list():
    topology = graph(*((START, f"worker_{i}") for i in range(300)))
    assert best_fit(LayoutRequest(diagram_of(topology))).width < 30


@pytest.mark.parametrize("name", SMALL)
@densities
def test_no_line_steps_aside_by_one_column(name, density):
    for wire in draw(realistic(name), density)[0].wires:
        steps = pairwise(wire.points[1:-1])
        assert 1 not in {abs(a[0] - b[0]) for a, b in steps}, wire.link


def test_cut_middleware_names_keep_their_class_and_hook():
    assert shorten("ModelCallLimitMiddleware.before_model", 24) == "ModelCallL….before_model"
    assert shorten("ModelCallLimitMiddleware.after_model", 16) == "ModelCa….after_…"
    assert shorten("summarise_chapter_12", 12) == "summari…r_12"


@densities
@arrangements
def test_a_count_with_no_room_after_its_label_goes_by_the_arrowhead(density, stacked):
    topology = graph((START, "a"), ("a", "a_long_name", "route", "a_longer_label"))
    marks = Marks(trail=Trail(hops=Counter({(("a",), ("a_long_name",), "route"): 12})))
    assert picture(topology, density, marks, stacked=stacked).count("×12") == 1


def test_the_tasks_of_an_entrypoint_appear_as_it_calls_them():
    marks = Marks(trail=Trail(hops=Counter({(("flow",), ("fetch",), "send"): 1})))
    text = picture(chain("flow", functional=True), marks=marks)
    assert ("fetch" in text, "@task" in text, "Send" in text) == (True, True, False)


def test_an_unknown_router_is_marked_and_gets_no_edges_until_they_are_seen():
    topology = graph((START, "a"), strays=["b"], routers=(Router("a", "pick"),))
    assert "a ⇢?" in picture(topology)
    assert "END" not in picture(topology)
    assert read_edges(*draw(topology)) == {((START,), ("a",), False, "")}
    seen = Marks(trail=Trail(hops=Counter({(("a",), ("b",), "route"): 1})))
    assert "▽" in picture(topology, marks=seen)


def test_workers_keep_their_order_as_a_router_reveals_its_edges():
    workers = ((name, "hub") for name in "abc")
    topology = graph((START, "hub"), *workers, routers=(Router("hub", "pick"),))
    seen = Marks(trail=Trail(hops=Counter({(("hub",), ("c",), "route"): 1})))
    drawing, _ = draw(topology, marks=seen, stacked=True)
    assert [box.name for box in sorted(drawing.boxes, key=lambda box: box.y)][2:] == list("abc")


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
