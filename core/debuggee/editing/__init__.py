"""Check inputs and edits against the program's types, and plan again after an edit."""
