"""Graphs: recording, dependencies, scopes, launchers and drawings."""
