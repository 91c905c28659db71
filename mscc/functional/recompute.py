"""Recomputation trades time for memory: it keeps only a function's inputs, and runs it again for its gradient."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.functional.grad import Function
from mscc.functional.subprograms import Interpreted, current_stage, stage_block
from mscc.jit_cache.jit import JitFunction
from mscc.tensors.context import GRAPH_MODE, may_compile, settings
from mscc.tensors.trace import current, invoke
from mscc.transforms import outline, with_outer_sizes


def _as_one_call(block: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Stage the block as a `call`, whose derivative runs its callee again, and which CSE does not cross."""
    staged = stage_block(lambda: invoke(block, *args, **kwargs), "a recomputed function")
    function, captures = outline("recomputed", with_outer_sizes(staged.block))
    is_effectful = any(op.effectful for op in function.body.ops)
    results = (p.effectful_call if is_effectful else p.call)(function, captures)
    for tensor, value in zip(staged.written, results[len(staged.outputs) :], strict=True):
        current_stage().write(tensor, value)
    return staged.result(results)


_compiled, _interpreted = JitFunction(_as_one_call), Interpreted(_as_one_call)


def recompute(block: Function, *args: Any, **kwargs: Any) -> Any:
    """`block(*args, **kwargs)`, whose intermediate tensors are not kept for the backward pass but computed again there.

    Random numbers come out the same both times, and Parameters are written once.
    """
    if current.trace.is_staging:
        return _as_one_call(block, *args, **kwargs)
    if not current.trace.is_taping:
        return block(*args, **kwargs)
    return (_compiled if settings["mode"] == GRAPH_MODE and may_compile() else _interpreted)(block, *args, **kwargs)
