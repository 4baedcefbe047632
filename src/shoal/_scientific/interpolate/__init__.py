"""The interpolants of `scipy.interpolate`, built outside a kernel and called inside."""
