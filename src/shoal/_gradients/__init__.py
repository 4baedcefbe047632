"""The public derivatives, and kernels as operations of PyTorch and JAX."""
