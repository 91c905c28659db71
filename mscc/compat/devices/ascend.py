"""`mindspore.device_context.ascend`. Its settings do nothing on another device, in MindSpore too."""

from mscc.compat.devices.runtime import without_effect

_SETTINGS = """aclinit_config aclnn_cache aoe_job_type aoe_tune_mode conv_allow_hf32 debug_option execute_timeout
matmul_allow_hf32 op_compile op_precision_mode precision_mode"""

__all__ = ["device_count", "is_available", *_SETTINGS.split()]

globals().update(dict.fromkeys(_SETTINGS.split(), without_effect))


def device_count() -> int:
    return 0


def is_available() -> bool:
    return False
