"""The functions of math, cmath and NumPy, and the methods of arrays and numbers."""
