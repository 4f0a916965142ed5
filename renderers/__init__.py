"""Graphs, values and runs as terminal cells, text and pictures."""
