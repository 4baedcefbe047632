"""Finds and applies the crossings of a sample's events. This is compiled."""
