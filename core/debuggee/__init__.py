"""What runs in the program's process: it records graph calls, stops them and restarts them."""
