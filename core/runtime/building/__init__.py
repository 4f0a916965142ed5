"""`StateGraph`, and its compilation to the `Program` that the loop runs."""
