"""Warm calls: the functions that the dispatcher generates from transcripts."""
