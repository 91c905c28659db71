"""What `check_finite` leaves alone: the functions that the user exempts, and what depends on a loss scale."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from mscc import primitives as p
from mscc.functional.tape import Tape
from mscc.ir import Location, current_builder
from mscc.ir.scopes import LossScale
from mscc.tensors.context import checks_finite, settings
from mscc.tensors.ndarrays import is_plain_tensor
from mscc.tensors.tensor import value_of, wrap
from mscc.tensors.trace import allowing_nonfinite, current, invoke
from mscc.transforms.finite import check_recorded


def allow_nonfinite(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `fn` as a function in which `check_finite` checks nothing, nor in its gradient. It is a decorator too.

    The infinities that it returns count as being on purpose.
    """
    if not callable(fn):
        raise TypeError(f"allow_nonfinite takes a function or a Cell, not {type(fn).__name__}")

    def unchecked(*args: Any, **kwargs: Any) -> Any:
        if not settings["check_finite"]:
            return invoke(fn, *args, **kwargs)
        builder = current_builder()
        with builder.at(replace(builder.location or Location.in_library(), scope=None)), allowing_nonfinite():
            return invoke(fn, *args, **kwargs)

    unchecked.__name__, unchecked.__doc__ = getattr(fn, "__name__", type(fn).__name__), fn.__doc__
    return unchecked


def as_scaled(tensor: Any) -> Any:
    """Return a loss scale, or a product with one, marked so that nothing that is computed from it is checked."""
    if not (settings["check_finite"] and is_plain_tensor(tensor)):
        return tensor
    with current_builder().within(LossScale):
        marked = wrap(p.identity(value_of(tensor)))
    marked._is_scaled = True
    return marked


def has_read_loss_scale() -> bool:
    """Return whether the eager tape depends on a loss scale."""
    return isinstance(current.trace, Tape) and checks_finite() and current.trace.has_read_scaled()


@contextmanager
def checking_derivatives() -> Iterator[None]:
    """Check what an eager sweep computes in here. A staged one is checked when it is compiled."""
    if not (current.trace.is_taping and checks_finite()):
        yield
    elif has_read_loss_scale():
        with allowing_nonfinite():
            yield
    else:
        ops = current_builder().block.ops
        start = len(ops)
        try:
            yield
        except FloatingPointError:  # A compiled part has met a NaN, which an eager one may have made.
            check_recorded(ops[start:])
            raise
        check_recorded(ops[start:])
