"""A graph in terminal cells: `layout` places it once, and `painter` colours it as a run goes."""
