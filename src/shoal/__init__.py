"""Run one plain Python function on millions of samples."""
