"""Topologies to draw: terse ones, realistic ones and random ones."""

import json
import random
from pathlib import Path

from graphdbg.core.diagram import diagram_of
from graphdbg.core.topology import END, START, Edge, Node, Topology
from graphdbg.renderers.graph.layout import lay_out
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.graph.painter import Painter, Raster
from graphdbg.renderers.graph.palette import Palette
from graphdbg.renderers.graph.shapes import Options

FIXTURES = Path(__file__).parent / "fixtures"
REALISTIC = sorted(path.stem for path in FIXTURES.glob("*.json"))
KINDS = ("fixed", "fixed", "route", "route", "join", "command", "send")


def graph(*edges, subgraphs=None, strays=(), **fields):
    """A topology whose nodes are those that its edges name."""
    edges = tuple(Edge(*edge) for edge in edges)
    names = dict.fromkeys([*(name for edge in edges for name in edge[:2]), *strays])
    inner = subgraphs or {}
    nodes = tuple(Node(n, subgraph=inner.get(n)) for n in names if n not in (START, END))
    return Topology("test", nodes, edges, **fields)


def chain(*names, **fields):
    return graph(*zip((START, *names), (*names, END), strict=True), **fields)


def realistic(name):
    """The fixtures are flat, with `/` in nested ids, so an edge is cut at each wall it crosses."""
    levels = {(): []}
    for edge in json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))["edges"]:
        source, target = (tuple(edge[end].split("/")) for end in ("source", "target"))
        depth = 0
        while depth < min(len(source), len(target)) - 1 and source[depth] == target[depth]:
            depth += 1
        kind = "send" if edge["label"] == "Send" else "route" if edge["conditional"] else "fixed"
        cut = [(source[:depth], (source[depth], target[depth], kind, edge["label"]))]
        cut += [(source[:i], (source[i], END)) for i in range(depth + 1, len(source))]
        cut += [(target[:i], (START, target[i])) for i in range(depth + 1, len(target))]
        for level, piece in cut:
            levels.setdefault(level, []).append(piece)

    def build(path):
        inner = {level[-1]: build(level) for level in levels if level and level[:-1] == path}
        return graph(*levels[path], subgraphs=inner)

    return build(())


def random_graph(seed, depth=0):
    chance = random.Random(seed)
    stems = ("n", "step_", "检索", "🙂", "a_rather_long_name_")
    names = [f"{chance.choice(stems)}{i}" for i in range(chance.randint(1, 4 if depth else 10))]
    pairs = [(chance.choice([START, *names[:i]]), n) for i, n in enumerate(names)]
    pairs = [pair for pair in pairs if chance.random() < 0.92]
    for _ in range(chance.randint(0, 2 * len(names))):
        pairs.append((chance.choice(names), chance.choice([*names, END])))
    labels = (None, None, None, "ok", "重试", "needs_more_work")
    edges = [(*pair, chance.choice(KINDS), chance.choice(labels)) for pair in pairs]
    nested = [name for name in names if depth < 2 and chance.random() < 0.1]
    inner = {name: random_graph(chance.random(), depth + 1) for name in nested}
    return graph(*edges, subgraphs=inner, strays=names)


def draw(topology, density="full", marks=None, **options):
    """The layout, and its rows as plain text."""
    marks = marks or Marks()
    drawing = lay_out(diagram_of(topology, marks.trail.hops), Options(density, **options))
    return drawing, rows_of(drawing, topology, marks)


def rows_of(drawing, topology, marks):
    painter = Painter(Raster(drawing), topology, marks, Palette())
    return ["".join(part.text for part in painter.segments(y)) for y in range(drawing.height)]


def picture(topology, density="full", marks=None, **options):
    return "\n".join(row.rstrip() for row in draw(topology, density, marks, **options)[1])
