"""The series of `np.polynomial`."""
