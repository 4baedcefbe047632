"""The instruction set that code is generated for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from shoal._process.threads import aside

_AVX2 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2"
_AVX512 = f"{_AVX2},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"


class Target(NamedTuple):
    """A CPU to compile for, as LLVM names it: a triple, a model and a list of features."""

    triple: str
    cpu: str
    features: str

    @property
    def enabled(self) -> tuple[str, ...]:
        return tuple(each[1:] for each in self.features.split(",") if each.startswith("+"))

    @property
    def platform(self) -> str:
        """The architecture and the operating system, as in "x86_64-linux"."""
        machine, _, system, *_ = self.triple.split("-")
        return f"{machine}-{system.rstrip('0123456789.')}"

    @property
    def vector_bits(self) -> int:
        features = self.features.split(",")
        return 512 if "+avx512f" in features else 256 if "+avx" in features else 128

    @property
    def converts_int64(self) -> bool:
        """Whether one instruction turns a vector of int64s into floats."""
        return not self.triple.startswith("x86") or "+avx512dq" in self.features.split(",")

    @property
    def is_zen(self) -> bool:
        """Whether it is one of AMD's, which gather slowly and follow streams across pages."""
        return self.cpu.startswith("znver")

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bits < 512 else 32


@functools.cache
def host_target() -> Target:
    return aside(_ask_llvm)


def _ask_llvm() -> Target:
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def common_targets() -> list[Target]:
    """Targets that cover this architecture's CPUs, the widest first. The last runs on all."""
    triple = host_target().triple
    if triple.startswith("x86_64"):
        return [Target(triple, "x86-64", features) for features in (_AVX512, _AVX2, "")]
    return [Target(triple, "generic", "")]
