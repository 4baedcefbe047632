"""The instruction set that code is generated for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def vector_bits(self) -> int:
        features = self.features.split(",")
        return 512 if "+avx512f" in features else 256 if "+avx" in features else 128

    @property
    def converts_int64(self) -> bool:
        """Whether one instruction turns a vector of them into floats."""
        return not self.triple.startswith("x86") or "+avx512dq" in self.features.split(",")

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bits < 512 else 32


@functools.cache
def host_target() -> Target:
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
