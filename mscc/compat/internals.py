"""Names from MindSpore's own engine that programs import all the same."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import numpy as np

from mscc.common.hints import lazy_inline
from mscc.compat.devices.runtime import without_effect
from mscc.ir import dtypes
from mscc.tensors.context import get_context
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import EAGER, current

__all__ = [
    *("_LogActionOnce", "args_type_check", "deprecated"),
    *(
        "MSContext",
        "TensorPy",
        "_handle_loss",
        "_make_directory",
        "_no_grad",
        "_pynative_executor",
        "cell_attr_register",
    ),
    *("ms_memory_recycle", "set_recursion_limit", "tensor_to_ms_type", "tensor_to_np_type"),
]

TensorPy, cell_attr_register = Tensor, lazy_inline
ms_memory_recycle = set_recursion_limit = without_effect
# By the names that a checkpoint has for them.
tensor_to_ms_type = {str(each): each for each in dtypes.ALL}
tensor_to_np_type = {str(each): each.numpy.type for each in dtypes.ALL if each is not dtypes.bfloat16}


def _leaving_as_it_is(*args: Any, **kwargs: Any) -> Any:
    return lambda function: function


# These decorators only warn, silence warnings, or check types.
_LogActionOnce = args_type_check = deprecated = _leaving_as_it_is


class _EagerExecutor:
    def sync(self) -> None:
        """Waits for eager operations. In mscc each has finished by the time that it returns."""


_pynative_executor = _EagerExecutor()


class MSContext:
    """Answers the questions by which libraries find out what hardware they have."""

    @staticmethod
    def get_instance() -> MSContext:
        return MSContext()

    def get_ascend_soc_version(self) -> str:
        return ""

    def get_device_target(self) -> Any:
        return get_context("device_target")

    def is_pkg_support_device(self, device_target: str) -> bool:
        return device_target in ("CPU", "GPU")


class _no_grad(contextlib.ContextDecorator):
    """Plain eager code records nothing anyway."""

    def __enter__(self) -> None:
        if current.trace is not EAGER:
            raise NotImplementedError(
                "mscc does not offer `_no_grad` under a gradient or in compiled code; use `ops.stop_gradient`"
            )

    def __exit__(self, *error: object) -> None:
        pass


def _make_directory(path: str, arg_name: str = "path") -> str:
    os.makedirs(path, exist_ok=True)
    return os.path.realpath(path)


def _handle_loss(loss: Any) -> Any:
    """Returns the first of several results, or the mean of one."""
    if isinstance(loss, tuple | list) and isinstance(loss[0], Tensor):
        return loss[0]
    return float(np.mean(loss.asnumpy())) if isinstance(loss, Tensor) else loss
