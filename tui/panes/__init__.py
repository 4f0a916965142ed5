"""The panes. Each draws one view of the recording and offers what the user points at."""
