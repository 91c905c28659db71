"""`mindspore.device_context.gpu`."""

from mscc.compat.devices.runtime import without_effect
from mscc.tensors.context import cuda_target, set_context

__all__ = [
    *("conv_allow_tf32", "conv_dgrad_algo", "conv_fprop_algo", "conv_wgrad_algo"),
    *("device_count", "is_available", "matmul_allow_tf32"),
]

conv_allow_tf32 = conv_dgrad_algo = conv_fprop_algo = conv_wgrad_algo = without_effect


def is_available() -> bool:
    """Tells whether `set_device("GPU")` would succeed."""
    try:
        cuda_target()
    except RuntimeError:
        return False
    return True


def device_count() -> int:
    from mscc.toolchain.cuda import gpu_count  # The back end is slow to import.

    return gpu_count() if is_available() else 0


def matmul_allow_tf32(value: bool) -> None:
    set_context(gpu_config={"matmul_allow_tf32": value})
