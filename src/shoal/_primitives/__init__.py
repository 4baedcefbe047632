"""Reduce, scan, compaction and active sets."""
