"""This module stages a function's IR for the transforms that need it before any of it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mscc.ir import Block, Function, Value
from mscc.jit_cache.jit import JitFunction
from mscc.staging.errors import NeverReturns, Refusal
from mscc.staging.objects.patterns import Pattern
from mscc.staging.objects.slots import TensorSlot
from mscc.staging.state.stage import Stage
from mscc.staging.values.marshalling import marshal
from mscc.staging.values.packing import unpack
from mscc.tensors.context import GRAPH_MODE, may_compile, settings
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import current
from mscc.transforms import Rewriter
from mscc.transforms.dead_code import remove_dead_code


class Interpreted(JitFunction):
    """This is staged as `jit` does it, and run by the NumPy interpreter, so eager mode needs no C++ compiler."""

    is_native = False


def always_staged(transformed: Callable[..., Any], original: Any) -> Callable[..., Any]:
    """Return `transformed`, which works only while staging, as a function that can be called eagerly too.

    It is compiled if `original` would have been.
    """
    compiled, interpreted = JitFunction(transformed), Interpreted(transformed)
    method = getattr(original, "construct", original)
    is_jit = isinstance(getattr(method, "__func__", method), JitFunction)

    def call(*args: Any, **kwargs: Any) -> Any:
        if current.trace.is_staging:
            return transformed(*args, **kwargs)
        is_compiled = may_compile() and (is_jit or settings["mode"] == GRAPH_MODE)
        return (compiled if is_compiled else interpreted)(*args, **kwargs)

    return call


def current_stage() -> Stage:
    if not isinstance(current.trace, Stage):
        raise Refusal("this transform was given something that only Python can compute; compute that outside it")
    return current.trace


@dataclass
class StagedBlock:
    """Its results are `outputs`, and then the new value of each tensor in `written`."""

    block: Block
    pattern: Pattern
    outputs: list[Value]
    written: list[Tensor]

    def result(self, outputs: Iterable[Value]) -> Any:
        """Return what the function returned, made of other values."""
        return unpack(self.pattern, iter(outputs))


def _inline(block: Block) -> None:
    Rewriter().inline(block)


def stage_block(action: Callable[[], Any], what: str = "", run: Callable[[Block], Any] = _inline) -> StagedBlock:
    """Stage `action` into a block that is not yet part of the program. `what` names the user's code in an error.

    If the block never ends normally, the program ends there, and `run` adds it.
    """
    stage = current_stage()
    try:
        with stage.inside() as region:
            region.repeats = True
            # `marshal` would take lists and dicts that the library made for outside objects.
            pattern, outputs = marshal(stage, stage.local_copy(action()))
            changed = region.changed()
    except NeverReturns:
        run(region.block)
        raise
    if not all(isinstance(slot, TensorSlot) for slot in changed):
        raise Refusal(f"{what} changes a Python object that was made outside it; return the value instead")
    region.block.results = [*outputs, *changed.values()]
    # A dead loop carry or stack could have a size that differs among examples.
    remove_dead_code(Function(what, region.block))
    return StagedBlock(region.block, pattern, outputs, [slot.holder for slot in changed])
