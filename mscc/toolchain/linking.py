"""What a program's library is linked with, apart from its own code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mscc.ir import DType
from mscc.toolchain.mpi import WithMpi
from mscc.toolchain.platforms import Platform
from mscc.toolchain.prebuilt import with_hosted_parts, with_package_parts

if TYPE_CHECKING:
    from mscc.loops import Module


@dataclass(frozen=True)
class Dependencies:
    gemm_dtypes: frozenset[DType]
    # A program without collectives never links MPI.
    uses_mpi: bool

    @staticmethod
    def of(module: Module) -> Dependencies:
        return Dependencies(module.gemm_dtypes, module.uses_mpi)

    def added_to(self, target: Platform) -> Platform | WithMpi:
        """Returns what builds the library of a `@jit` function."""
        return self._with_mpi(with_hosted_parts(target, self.gemm_dtypes))

    def added_for_package(self, target: Platform, threads: int | None) -> Platform | WithMpi:
        return self._with_mpi(with_package_parts(target, self.gemm_dtypes, threads))

    def _with_mpi(self, target: Platform) -> Platform | WithMpi:
        return WithMpi(target) if self.uses_mpi else target
