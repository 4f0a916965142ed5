"""Inside the program's process: watch its graph calls, stop them, and start them again."""
