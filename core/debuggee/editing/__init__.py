"""Inputs and edits: their checks against the program's types, and the plan after an edit."""
