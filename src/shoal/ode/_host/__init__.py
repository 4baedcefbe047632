"""Binds a call's arrays, and runs its kernel."""
