"""What training Cells that were copied from MindSpore's own import from `mindspore.parallel._utils`."""

from functools import partial as _partial

from mscc.tensors.ranks import get_auto_parallel_context as _option

__all__ = ["_get_device_num", "_get_global_rank", "_get_gradients_mean", "_get_parallel_mode"]

_get_device_num = _partial(_option, "device_num")
_get_global_rank = _partial(_option, "global_rank")
_get_gradients_mean = _partial(_option, "gradients_mean")
_get_parallel_mode = _partial(_option, "parallel_mode")
