"""Random numbers. The same text is traced for kernels and run by the interpreter."""

from shoal._frontend.library.random.generator import Generator

__all__ = ["Generator"]
