"""Kernels that do little but move memory, beside a copy on a GPU and beside Numba on the CPU."""
