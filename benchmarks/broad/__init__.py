"""Many small kernels, each one plain function that shoal and its peers are given unchanged."""
