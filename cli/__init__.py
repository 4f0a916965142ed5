"""The command line and the Python API: the debugger without its screen."""
