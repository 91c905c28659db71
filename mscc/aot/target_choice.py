"""What the options of a command, and the user's file, say to compile for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mscc.aot.quantized import Quantizing
from mscc.ir import Device
from mscc.tensors.context import allows_tf32, wanted_target
from mscc.toolchain import Platform, ToolchainError, resolve_cpu
from mscc.toolchain.cuda import parse_architectures, resolve_cuda
from mscc.toolchain.portable import PORTABLE


@dataclass
class TargetChoice:
    # "cpu" or "cuda". Without one, the file's `set_context` decides.
    name: str | None = None
    cpu: str = "native"
    cuda_architectures: Sequence[str] = ()
    tf32: bool = False
    quantizing: Quantizing = field(default_factory=Quantizing)

    @property
    def device(self) -> Device:
        return wanted_target()[0] if self.name is None else Device.GPU if self.name == "cuda" else Device.CPU

    def resolve_for_package(self, *, to_build: bool) -> Platform:
        if self.cpu != PORTABLE.name or self.device is Device.GPU:
            return self.resolve(to_build=to_build)
        if to_build:
            PORTABLE.recipe()
        return PORTABLE

    def resolve(self, *, to_build: bool) -> Platform:
        """Returns the platform; for `portable`, the level that such a package would pick on this machine."""
        target: Platform
        if self.device is Device.GPU:
            if self.cpu != "native":
                raise ValueError("--cpu is for --target cpu; choose GPUs with --cuda-arch")
            target = resolve_cuda(parse_architectures(self.cuda_architectures), tf32=self.tf32 or allows_tf32())
        else:
            try:
                target = resolve_cpu("native" if self.cpu == PORTABLE.name else self.cpu)
            except ToolchainError as error:
                if to_build:
                    raise
                reason = "It is needed here only to identify the processor; --cpu does instead."
                raise ToolchainError(f"{error}\n{reason}") from None
        if to_build:
            target.recipe()
        return target
