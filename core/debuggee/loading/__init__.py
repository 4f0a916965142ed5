"""The loading of a program, from the TARGET that the user names to its graph."""
