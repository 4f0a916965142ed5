"""The panes. Each shows one side of the session, and has the actions on what it shows."""
