"""Answers a fork's model and tool calls from the recording, wherever that is right."""
