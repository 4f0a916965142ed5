"""A graph as a file."""
