"""The settings of `set_context`."""

from __future__ import annotations

from typing import Any

from mscc.frontend.trace import epoch

GRAPH_MODE = 0
PYNATIVE_MODE = 1
# Values of `jit_syntax_level`. At STRICT, what would need a Python callback is refused.
STRICT = 0
COMPATIBLE = 1
LAX = 2

settings: dict[str, Any] = {"mode": PYNATIVE_MODE, "device_target": "CPU", "device_id": 0, "jit_syntax_level": LAX}

# They tune MindSpore's own engine and have no counterpart here, so they are only remembered.
_WITHOUT_EFFECT = frozenset(
    """aoe_config aoe_tune_mode ascend_config auto_tune_mode check_bprop compile_cache_path debug_level deterministic
    disable_format_transform enable_compile_cache enable_graph_kernel enable_reduce_precision env_config_path exec_order
    gpu_config grad_for_scalar graph_kernel_flags inter_op_parallel_num jit_config jit_level max_call_depth
    max_device_memory memory_offload memory_optimize_level mempool_block_size op_timeout precompile_only
    print_file_path pynative_synchronize reserve_class_name_in_scope runtime_num_threads save_graphs save_graphs_path
    support_binary variable_memory_max_size""".split()
)
_CHOICES = {
    "mode": (GRAPH_MODE, PYNATIVE_MODE),
    "jit_syntax_level": (STRICT, COMPATIBLE, LAX),
    "device_target": ("CPU",),
}


def set_context(**options: Any) -> None:
    """Sets `mode` (in GRAPH_MODE, calling a Cell compiles it), `jit_syntax_level` or `device_target`.

    If one option is refused, none is set.
    """
    for name, value in options.items():
        if name not in settings and name not in _WITHOUT_EFFECT:
            raise ValueError(f"set_context has no option `{name}`; it has {', '.join(settings)}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} cannot be {value!r}; choose from {', '.join(map(repr, _CHOICES[name]))}")
    settings.update(options)
    epoch.count += 1


def get_context(attr_key: str) -> Any:
    if attr_key not in settings and attr_key not in _WITHOUT_EFFECT:
        raise ValueError(f"get_context has no option `{attr_key}`; it has {', '.join(settings)}")
    return settings.get(attr_key)


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(device_target=device_target, device_id=device_id or 0)
