"""The public array, whose operators are kernels."""
