"""What derivatives cost, in values and beside JAX, diffrax and eagle."""
