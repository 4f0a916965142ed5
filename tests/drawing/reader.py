"""Read the edges of a drawing back from its glyphs, as a person's eye would."""

from rich.cells import cell_len

STEP = {"u": (0, -1), "d": (0, 1), "l": (-1, 0), "r": (1, 0)}
OPPOSITE = {"u": "d", "d": "u", "l": "r", "r": "l"}
LINES = {"│┆": "ud", "─╌": "lr", "╭": "dr", "╮": "dl", "╰": "ur", "╯": "ul", "╶": "r"}
LINES |= {"├": "udr", "┤": "udl", "┬": "dlr", "┴": "ulr", "┼": "udlr"}
ARMS = {glyph: arms for glyphs, arms in LINES.items() for glyph in glyphs}
HEADS = {"▲△⇈": "u", "▼▽⇊": "d", "◄◁⇇": "l", "►▷⇉": "r"}
POINTING = {glyph: way for glyphs, way in HEADS.items() for glyph in glyphs}
CONDITIONAL = "┆╌△▽◁▷⇈⇊⇇⇉"


def read_edges(drawing, rows):
    """Each edge's source, its target, whether it looks conditional, and its label.

    Only the boxes' positions are taken from the layout.
    """
    return set(_Reader(drawing, rows).edges())


class _Reader:
    def __init__(self, drawing, rows):
        self.cells = {}
        for y, row in enumerate(rows):
            x = 0
            for character in row:
                self.cells[x, y] = character
                if cell_len(character) == 2:
                    self.cells[x + 1, y] = ""
                x += cell_len(character)
        self.outlines = {
            (x, y): box
            for box in drawing.boxes
            for x in range(box.x, box.right + 1)
            for y in range(box.y, box.bottom + 1)
            if box.form != "frame" or x in (box.x, box.right) or y in (box.y, box.bottom)
        }

    def edges(self):
        for start, box in self.outlines.items():
            for way in STEP:
                first = _next(start, way)
                glyph = self.glyph(first)
                if OPPOSITE[way] in ARMS.get(glyph, "") or POINTING.get(glyph) == way:
                    source = (*box.path, "__start__") if _inside(box, first) else box.path
                    yield from ((source, *rest) for rest in self.follow(first, way))
        for (x, y), glyph in self.cells.items():
            if glyph == "↺":
                path = next(b.path for i in range(x, -1, -1) if (b := self.outlines.get((i, y))))
                yield path, path, self.glyph((x - 1, y)) == "╌", self.text_beside((x, y), "r")[0]

    def glyph(self, cell):
        return "□" if cell in self.outlines else self.cells.get(cell, " ")

    def is_text(self, cell):
        glyph = self.glyph(cell)
        return glyph not in ARMS and glyph not in POINTING and glyph not in (" ", "□", "↺")

    def text_beside(self, cell, way):
        """The words that start one blank away, and the cell after the blank that ends them."""
        blank = _next(cell, way)
        cell, parts = _next(blank, way), []
        if self.glyph(blank) == " " and self.is_text(cell):
            while self.is_text(cell) or (
                self.glyph(cell) == " " and self.is_text(_next(cell, way))
            ):
                parts.append(self.glyph(cell))
                cell = _next(cell, way)
        return "".join(parts[:: STEP[way][0]]), _next(cell, way)

    def follow(self, first, way):
        """Go along lines, under those that cross, and never both up and down."""
        waiting, seen = [(first, way, way if way in "ud" else None, False, frozenset())], set()
        while waiting:
            state = cell, way, vertical, conditional, labels = waiting.pop()
            if state in seen:
                continue
            seen.add(state)
            glyph, ahead = self.glyph(cell), _next(cell, way)
            if way in "lr" and ARMS.get(glyph) == "ud":
                waiting.append((ahead, *state[1:]))
                continue
            conditional |= glyph in CONDITIONAL
            labels |= {self.text_beside(cell, side)[0] for side in "lr"} - {""}
            if POINTING.get(glyph) == way and (box := self.outlines.get(ahead)):
                target = (*box.path, "__end__") if _inside(box, cell) else box.path
                yield target, conditional, " & ".join(sorted(labels))
            elif OPPOSITE[way] in ARMS.get(glyph, ""):
                for arm in ARMS[glyph].replace(OPPOSITE[way], ""):
                    if arm == OPPOSITE.get(vertical):
                        continue
                    on_wire, beyond = self.text_beside(cell, arm) if arm in "lr" else ("", None)
                    onward = beyond if on_wire else _next(cell, arm)
                    heading = arm if arm in "ud" else vertical
                    waiting.append((onward, arm, heading, conditional, labels))


def _inside(box, cell):
    return box.form == "frame" and box.x < cell[0] < box.right and box.y < cell[1] < box.bottom


def _next(cell, way):
    return cell[0] + STEP[way][0], cell[1] + STEP[way][1]
