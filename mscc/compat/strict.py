"""Limits of MindSpore that hold only at its strict syntax level, and only for programs that import `mindspore`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc.functional.vmap import vmap as lenient_vmap
from mscc.ops.registry import Primitive
from mscc.tensors.context import STRICT, get_context

__all__ = ["vmap"]


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Calls `mscc.vmap`. At the strict level it refuses a lambda and a bare primitive, in MindSpore's words."""
    if get_context("jit_syntax_level") == STRICT:
        if getattr(fn, "__name__", "") == "<lambda>":
            raise TypeError("Parse Lambda Function Fail. Node type must be Lambda, but got Call.")
        if isinstance(fn, Primitive):
            raise RuntimeError(
                f"'VmapOperation' arg0 Prim: S-Prim-{fn.name} cast to 'FuncGraphAbstractClosure' failed."
            )
    return lenient_vmap(fn, in_axes, out_axes)
