"""This module defines the settings of `set_context`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from mscc.ir import Device
from mscc.tensors.trace import current, epoch

if TYPE_CHECKING:
    from mscc.runtime.device import Gpu
    from mscc.toolchain.cuda import CudaPlatform

GRAPH_MODE = 0
PYNATIVE_MODE = 1
# Values of `jit_syntax_level`. At STRICT, what would need a Python callback is refused.
STRICT = 0
COMPATIBLE = 1
LAX = 2

settings: dict[str, Any] = {
    "mode": PYNATIVE_MODE,
    "device_target": "CPU",
    "device_id": None,
    "jit_syntax_level": LAX,
    "gpu_config": {},
    "check_finite": os.environ.get("MSCC_CHECK_FINITE", "0") not in ("", "0"),
}
# What `mscc compile` builds need not be able to run on this machine.
_is_ahead_of_time = ContextVar("is_ahead_of_time", default=False)
_is_eager_only = ContextVar("is_eager_only", default=False)
_names_layers = ContextVar("names_layers", default=False)

# They tune MindSpore's own engine and have no counterpart here, so they are only remembered.
_WITHOUT_EFFECT = frozenset(
    """aoe_config aoe_tune_mode ascend_config auto_tune_mode check_bprop compile_cache_path debug_level deterministic
    disable_format_transform enable_compile_cache enable_ge enable_graph_kernel enable_reduce_precision env_config_path
    exec_order grad_for_scalar graph_kernel_flags inter_op_parallel_num jit_config jit_level max_call_depth
    max_device_memory memory_offload memory_optimize_level mempool_block_size op_timeout precompile_only
    print_file_path pynative_synchronize reserve_class_name_in_scope runtime_num_threads save_graphs save_graphs_path
    support_binary variable_memory_max_size""".split()
)
_CHOICES = {
    "mode": (GRAPH_MODE, PYNATIVE_MODE),
    "jit_syntax_level": (STRICT, COMPATIBLE, LAX),
    "device_target": ("CPU", "GPU"),
    "check_finite": (False, True),
}


def set_context(**options: Any) -> None:
    """Sets `mode` (in GRAPH_MODE, calling a Cell compiles it), `jit_syntax_level`, `device_target` or `gpu_config`.

    "GPU" is refused on a machine that could not build or run for one, and `device_id` says which. Of `gpu_config`, only
    "matmul_allow_tf32" has an effect. `check_finite`, which is mscc's own, stops a program at its first NaN or
    infinity. If one option is refused, none is set.
    """
    for name, value in options.items():
        if name not in settings and name not in _WITHOUT_EFFECT:
            raise ValueError(f"set_context has no option `{name}`; it has {', '.join(settings)}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} cannot be {value!r}; choose from {', '.join(map(repr, _CHOICES[name]))}")
    if not isinstance(options.get("gpu_config", {}), dict):
        raise TypeError(f"gpu_config is a dict, not {type(options['gpu_config']).__name__}")
    wanted = {**settings, **options, "gpu_config": settings["gpu_config"] | options.get("gpu_config", {})}
    if wanted["device_target"] == "GPU" and options.keys() & {"device_target", "device_id", "gpu_config"}:
        _check_gpu(wanted)
    settings.update(wanted)
    epoch.count += 1


def _check_gpu(options: dict[str, Any]) -> None:
    # Eager code never needs the back end, which is slow to import.
    from mscc.runtime.device import check_device_id
    from mscc.toolchain.cuda import gpu_count

    if (device_id := options["device_id"]) is not None:
        check_device_id(device_id)
    if not _is_ahead_of_time.get():
        cuda_target(options)
        if device_id and device_id >= (count := gpu_count()):
            raise ValueError(f"there is no GPU {device_id}; CUDA sees {count}, numbered from 0")


def allows_tf32(options: dict[str, Any] = settings) -> bool:
    return bool(options["gpu_config"].get("matmul_allow_tf32"))


def cuda_target(options: dict[str, Any] = settings) -> CudaPlatform:
    from mscc.toolchain.cuda import runnable_cuda  # Eager code never needs the back end, which is slow to import.

    return runnable_cuda(tf32=allows_tf32(options))


class WantedTarget(NamedTuple):
    device: Device
    allows_tf32: bool = False
    # None stands for the default GPU.
    device_id: int | None = None


def wanted_target() -> WantedTarget:
    """Return what code must have been compiled for to be used now."""
    if settings["device_target"] == "GPU":
        return WantedTarget(Device.GPU, allows_tf32(), settings["device_id"])
    return WantedTarget(Device.CPU)


def wanted_gpu() -> Gpu:
    from mscc.runtime.hosted_cuda import gpu_for  # Eager code never needs the back end, which is slow to import.

    return gpu_for(cuda_target(), settings["device_id"])


def checks_finite() -> bool:
    """Return whether what runs or is compiled now must stop at a NaN or an infinity."""
    return bool(settings["check_finite"]) and not current.allows_nonfinite


def records_scopes() -> bool:
    """Return whether staging must note the calls, layers and iterations around each operation."""
    return checks_finite() or _names_layers.get()


@contextmanager
def naming_layers() -> Iterator[None]:
    """Have staging record scopes, which changes no generated code."""
    token = _names_layers.set(True)
    try:
        yield
    finally:
        _names_layers.reset(token)


def is_ahead_of_time() -> bool:
    return _is_ahead_of_time.get()


@contextmanager
def ahead_of_time() -> Iterator[None]:
    token = _is_ahead_of_time.set(True)
    try:
        yield
    finally:
        _is_ahead_of_time.reset(token)


@contextmanager
def eager_only() -> Iterator[None]:
    """Keep `@jit` and GRAPH_MODE from compiling, so that results owe nothing to generated code."""
    token = _is_eager_only.set(True)
    try:
        yield
    finally:
        _is_eager_only.reset(token)


def may_compile() -> bool:
    return not _is_eager_only.get()


def get_context(attr_key: str) -> Any:
    """The value of one of the options of `set_context`."""
    if attr_key not in settings and attr_key not in _WITHOUT_EFFECT:
        raise ValueError(f"get_context has no option `{attr_key}`; it has {', '.join(settings)}")
    if attr_key == "device_id" and settings[attr_key] is None:
        return wanted_gpu().ordinal if settings["device_target"] == "GPU" and not is_ahead_of_time() else 0
    return settings.get(attr_key)


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Chooses "CPU" or "GPU" for what is compiled from now on, and which GPU."""
    set_context(device_target=device_target, device_id=device_id)
