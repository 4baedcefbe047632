"""The numeric parts of Python's standard library, each loaded with its own package."""
