"""A module for each array library: how to view its arrays, and how to give results in its type.

None of them is imported here. A library is met only through an array that the caller passed.
"""
