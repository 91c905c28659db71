"""The eager tape cannot follow NumPy, so an eager gradient of NumPy code is staged, as it is under `jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.functional.recorded import holds_only_arrays
from mscc.functional.subprograms import always_staged, current_stage
from mscc.functional.tape import ThroughNumpy
from mscc.ir.tree import map_tree
from mscc.jit_cache.jit import JitFunction
from mscc.jit_cache.variant import Variant
from mscc.staging.errors import Refusal
from mscc.tensors.context import may_compile
from mscc.tensors.ndarrays import StagedScalar, as_array, is_numeric_array, is_numeric_scalar, tensor_over
from mscc.tensors.tensor import value_of
from mscc.tensors.trace import current

Function = Callable[..., Any]


class _SecondRun(JitFunction):
    """This repeats a call that the tape has seen, which only a function without effects allows."""

    allows_callbacks = False

    def __init__(self, function: Function, original: Any) -> None:
        super().__init__(function)
        self.is_native = isinstance(original, JitFunction) and original.is_native and may_compile()

    def _compile(self, *args: Any) -> Variant:
        variant = super()._compile(*args)
        staged = variant.staged
        writes = staged.stored_slots or staged.changed_inputs or staged.changed_containers or staged.entry.updated
        prints = any(op.operator in (p.show, p.effectful_call) for op in staged.entry.function.body.walk())
        if writes or prints:
            raise Refusal("this function has effects")
        return variant


def _as_staged(item: Any) -> Any:
    if not (is_numeric_array(item) or is_numeric_scalar(item)):
        return item
    stage = current_stage()
    if not stage.arrays.are_staged:
        raise Refusal("a gradient by one of NumPy's arrays needs NumPy 2, and a function that mscc can compile")
    stage.guards.contents(item)
    stage.arrays.were_used = True
    # As a literal, it could be computed with at compile time, where no gradient follows.
    value = value_of(tensor_over(np.array(item, order="C")))
    return as_array(value, StagedScalar) if is_numeric_scalar(item) else stage.arrays.detach(as_array(value), [item])


def through_numpy(differentiated: Function, original: Any, positions: Sequence[int]) -> Function:
    """Return `differentiated`, which needs tensors and mscc's operators, as a function that takes NumPy's too."""

    def arrays_among(args: Sequence[Any]) -> list[int]:
        return [at for at in positions if at < len(args) and holds_only_arrays(args[at])]

    def with_staged_arrays(*args: Any, **kwargs: Any) -> Any:
        chosen = arrays_among(args)
        return differentiated(*(map_tree(_as_staged, x) if at in chosen else x for at, x in enumerate(args)), **kwargs)

    staged = functools.cache(lambda: always_staged(with_staged_arrays, original))
    second_run = functools.cache(lambda: _SecondRun(with_staged_arrays, original))

    def value_and_gradients(*args: Any, **kwargs: Any) -> Any:
        if current.trace.is_staging:
            return with_staged_arrays(*args, **kwargs)
        if arrays_among(args):
            return staged()(*args, **kwargs)
        try:
            return differentiated(*args, **kwargs)
        except ThroughNumpy as error:
            try:
                return second_run()(*args, **kwargs)
            except (Refusal, ValueError):  # NumPy raises the latter for a value that it cannot convert.
                raise error from None

    return value_and_gradients
