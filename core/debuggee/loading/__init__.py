"""From a TARGET to a graph."""
