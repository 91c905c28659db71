"""What training scripts, and Cells that were copied from MindSpore's own, import from `mindspore.parallel`."""

from __future__ import annotations

from functools import partial
from typing import Any

from mscc.compat.devices.runtime import without_effect
from mscc.tensors.ranks import get_auto_parallel_context, is_option_set

__all__ = [
    *("_get_device_num", "_get_enable_parallel_optimizer", "_get_full_batch", "_get_global_rank"),
    *("_get_gradients_mean", "_get_parallel_mode", "_get_parameter_broadcast", "_get_pipeline_stages"),
    *("_is_in_auto_parallel_mode", "_is_ps_mode", "_is_role_pserver", "_is_role_sched", "_is_sharding_propagation"),
    *("_set_multi_subgraphs", "auto_parallel_context", "reset_algo_parameters", "set_algo_parameters"),
    "set_cost_model_context",
]

globals().update(
    {name: partial(get_auto_parallel_context, name.removeprefix("_get_")) for name in __all__ if name[:5] == "_get_"}
)
# These tune the modes that split a model, which mscc refuses.
set_algo_parameters = reset_algo_parameters = set_cost_model_context = _set_multi_subgraphs = without_effect


def _never() -> bool:
    return False


_is_in_auto_parallel_mode = _is_sharding_propagation = _is_ps_mode = _is_role_pserver = _is_role_sched = _never


class _ParallelContext:
    """Has a method `get_x` for each option `x`."""

    set_all_reduce_fusion_split_indices = set_all_reduce_fusion_split_sizes = without_effect

    def get_device_num_is_set(self) -> bool:
        return is_option_set("device_num")

    def get_global_rank_is_set(self) -> bool:
        return is_option_set("global_rank")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("get_"):
            raise AttributeError(f"mscc's parallel context has no `{name}`; use `set_auto_parallel_context`")
        return partial(get_auto_parallel_context, name.removeprefix("get_"))


auto_parallel_context = _ParallelContext
