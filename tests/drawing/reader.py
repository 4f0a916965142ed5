"""Read the edges of a drawing back from its glyphs, as a person's eye would."""

from rich.cells import cell_len

STEP = {"u": (0, -1), "d": (0, 1), "l": (-1, 0), "r": (1, 0)}
OPPOSITE = {"u": "d", "d": "u", "l": "r", "r": "l"}
LINES = {"│┆": "ud", "─╌": "lr", "╭": "dr", "╮": "dl", "╰": "ur", "╯": "ul"}
LINES |= {"├": "udr", "┤": "udl", "┬": "dlr", "┴": "ulr", "┼": "udlr"}
ARMS = {glyph: arms for glyphs, arms in LINES.items() for glyph in glyphs}
HEADS = {"▲△⇑↟⇈": "u", "▼▽⇓↡⇊": "d", "◄◁⇐↞⇇": "l", "►▷⇒↠⇉": "r"}
POINTING = {glyph: way for glyphs, way in HEADS.items() for glyph in glyphs}


def read_edges(drawing, rows):
    """Only the boxes' positions are taken from the layout."""
    cells = {}
    for y, row in enumerate(rows):
        x = 0
        for character in row:
            cells[x, y] = character
            x += cell_len(character)

    outlines = {
        (x, y): box
        for box in drawing.boxes
        for x in range(box.x, box.right + 1)
        for y in range(box.y, box.bottom + 1)
        if box.form != "frame" or x in (box.x, box.right) or y in (box.y, box.bottom)
    }

    def inward(box, cell):
        return box.form == "frame" and box.x < cell[0] < box.right and box.y < cell[1] < box.bottom

    edges = set()
    for start, box in outlines.items():
        for way in STEP:
            first = _next(start, way)
            glyph = cells.get(first, " ")
            leaves = OPPOSITE[way] in ARMS.get(glyph, "") or POINTING.get(glyph) == way
            if first in outlines or not leaves:
                continue
            source = (*box.path, "__start__") if inward(box, first) else box.path
            for head, target in _follow(cells, outlines, first, way):
                inside = inward(target, head)
                edges.add((source, (*target.path, "__end__") if inside else target.path))
        if start == (box.right, box.side_row) and cells.get((start[0] + 2, start[1])) == "↺":
            edges.add((box.path, box.path))
    return edges


def _next(cell, way):
    return cell[0] + STEP[way][0], cell[1] + STEP[way][1]


def _follow(cells, outlines, first, way):
    """Go along lines, under those that cross, and never both up and down."""
    waiting, seen = [(first, way, way if way in "ud" else None)], set()
    while waiting:
        state = cell, way, vertical = waiting.pop()
        if state in seen or cell in outlines:
            continue
        seen.add(state)
        glyph = cells.get(cell, " ")
        if POINTING.get(glyph) == way and _next(cell, way) in outlines:
            yield cell, outlines[_next(cell, way)]
        elif POINTING.get(glyph) == way or (way in "lr" and ARMS.get(glyph) == "ud"):
            waiting.append((_next(cell, way), way, vertical))
        elif OPPOSITE[way] in ARMS.get(glyph, ""):
            for arm in ARMS[glyph].replace(OPPOSITE[way], ""):
                if arm != OPPOSITE.get(vertical):
                    waiting.append((_next(cell, arm), arm, arm if arm in "ud" else vertical))
