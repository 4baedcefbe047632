"""Devices, streams, memory, other libraries' arrays and the compile cache."""
