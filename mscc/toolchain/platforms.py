"""Names what the toolchain builds for."""

from mscc.toolchain.compiler import CpuLevel
from mscc.toolchain.cuda import CudaPlatform

Platform = CpuLevel | CudaPlatform
