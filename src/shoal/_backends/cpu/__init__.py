"""The CPU: explicit vectors and masks through LLVM, on all cores."""
