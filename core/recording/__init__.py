"""The history of a run, as a tree of events in one SQLite file."""
