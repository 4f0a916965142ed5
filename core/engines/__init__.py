"""The libraries that can run a program, behind one interface."""
