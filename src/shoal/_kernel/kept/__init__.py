"""Traces that are kept on disk, so that another process need not make them."""
