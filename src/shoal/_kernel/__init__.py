"""Kernels: binding arguments, specialising, launching and giving results."""
