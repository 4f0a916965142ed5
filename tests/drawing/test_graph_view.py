import asyncio

from textual.app import App
from textual.geometry import Size

from drawing.graphs import chain, realistic
from graphdbg.renderers.graph.marks import Marks
from graphdbg.tui.widgets.graph_view import GraphView


class Host(App):
    def __init__(self):
        super().__init__()
        self.view = GraphView()
        self.toggled = []

    def compose(self):
        yield self.view

    def on_graph_view_breakpoint_toggled(self, message):
        self.toggled.append((message.path, message.after))

    def rows(self):
        return [self.view.render_line(y).text for y in range(self.view.size.height)]

    def find(self, text):
        return next((row.index(text), y) for y, row in enumerate(self.rows()) if text in row)


def play(topology, story):
    async def run():
        app = Host()
        async with app.run_test(size=(34, 16)) as pilot:
            app.view.show(topology, Marks())
            await app.workers.wait_for_complete()
            await pilot.pause()
            await story(app, pilot)

    asyncio.run(run())


def test_keys_select_and_fold():
    async def story(app, pilot):
        await pilot.press("down", "down", "down")
        assert app.view.selected == ("sub", "inner")
        await pilot.press("enter")
        assert app.view.selected == ("sub",)
        assert "inner" not in "".join(app.rows())

    play(chain("first", "sub", subgraphs={"sub": chain("inner")}), story)


def test_clicks_select_and_toggle_breakpoints():
    async def story(app, pilot):
        x, y = app.find("first")
        await pilot.click(offset=(x, y))
        assert (app.view.selected, app.toggled) == (("first",), [])
        await pilot.click(offset=(app.rows()[y].index("│"), y))
        await pilot.click(offset=(x, y), button=3)
        await pilot.pause()
        assert app.toggled == [(("first",), False), (("first",), True)]

    play(chain("first", "second"), story)


def test_a_double_click_toggles_once_wherever_it_lands():
    async def story(app, pilot):
        x, y = app.find("second")
        await pilot.double_click(offset=(x + 2, y))
        await pilot.double_click(offset=(app.rows()[y].index("│"), y))
        await pilot.pause()
        assert app.toggled == [(("second",), False)] * 2

    play(chain("first", "second"), story)


def test_a_click_on_a_title_folds_its_subgraph():
    async def story(app, pilot):
        await pilot.click(offset=app.find("▾"))
        assert "▸ sub" in "".join(app.rows())
        assert app.toggled == []

    play(chain("sub", subgraphs={"sub": chain("inner")}), story)


def test_densities_cycle_and_have_natural_sizes():
    async def story(app, pilot):
        view = app.view
        assert (view.size_within(Size(80, 40)), view.size_within(Size(80, 20))) == (
            (11, 28),
            (9, 15),
        )
        shown = [(view.cycle_density(), view.drawing.density) for _ in range(3)]
        assert shown == [("full", "full"), ("compact", "compact"), ("auto", "compact")]

    play(chain(*"abcdef"), story)


def test_without_colour_the_selection_is_reversed(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")

    async def story(app, pilot):
        await pilot.press("down")
        parts = [part for y in range(16) for part in app.view.render_line(y)]
        assert "".join(part.text for part in parts if part.style.reverse).strip() == "first"

    play(chain("first", "second"), story)


def test_the_sideways_scrollbar_is_thin():
    async def story(app, pilot):
        assert set(app.view.horizontal_scrollbar.render_line(0).text) == {"▄", " "}

    play(realistic("gen50"), story)


def test_a_large_graph_follows_the_active_node_on_one_layout():
    topology = realistic("gen200")

    async def story(app, pilot):
        drawing = app.view.drawing
        app.view.show(topology, Marks(status={("step_150",): "planned"}))
        await pilot.pause()
        await pilot.pause()
        assert app.view.drawing is drawing
        assert "▶ step_150" in "".join(app.rows())

    play(topology, story)


def test_every_theme_paints():
    async def story(app, pilot):
        for theme in app.available_themes:
            app.theme = theme
            app.view.show(chain("first"), Marks())
            assert "first" in "".join(app.rows())

    play(chain("first"), story)
