"""From a `StateGraph` to the program that the loop runs."""
