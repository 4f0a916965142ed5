"""Short offline programs to try the debugger on."""
