"""Hooks on the model, tool, retriever and HTTP calls that nodes make, shared by both engines.

A hook describes a call to the `CallScope` of the running task, which records it and may answer it.
Outside a followed task there is no scope, and the hooks pass everything straight through.
"""
