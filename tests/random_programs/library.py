"""The `ms` and `ops` that a random program sees when the oracle runs it, written from their documented meaning."""

import functools
import math
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from random_programs import reference as r
from random_programs.reference import MARGIN, Tensor, Undecided, rearranged, where

_SMOOTH = {
    "exp": (np.exp, lambda x, y: y),
    "expm1": (np.expm1, lambda x, y: ops.exp(x)),
    "log": (np.log, lambda x, y: x.like(1) / x),
    "log1p": (np.log1p, lambda x, y: x.like(1) / (x + 1)),
    "sqrt": (np.sqrt, lambda x, y: x.like(0.5) / y),
    "tanh": (np.tanh, lambda x, y: -y * y + 1),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x, y: y * (-y + 1)),
    "sin": (np.sin, lambda x, y: ops.cos(x)),
    "cos": (np.cos, lambda x, y: -ops.sin(x)),
    "atan": (np.arctan, lambda x, y: x.like(1) / (x * x + 1)),
    "erf": (np.vectorize(math.erf, otypes=[float]), lambda x, y: ops.exp(-x * x) * (2 / math.sqrt(math.pi))),
}


def _extreme(function, x, axes, keepdims=False, *, first_wins=False):
    """Ties share the gradient equally, unless the first along the last axis wins it."""
    if any(x.shape[axis] == 0 for axis in axes):
        raise Undecided
    best = function(x.data, axes, keepdims=True)
    wins = x.data == best
    doubt = MARGIN * (x.error + np.max(x.error * wins, axes, keepdims=True, where=wins, initial=0))
    rivals = ~(np.abs(x.data.astype(float) - best) > doubt)
    error = np.max(np.where(rivals, x.error, 0), axes, keepdims=True)
    is_open = (rivals.sum(axes, keepdims=True) > 1) & (error > 0)
    wins = wins & (wins.cumsum(-1) == 1) if first_wins else wins

    def pullback(g):
        shares = Tensor(wins / wins.sum(axes, keepdims=True), x.dtype, np.where(is_open & rivals, 1.0, 0))
        return g.reshape(best.shape) * shares

    shape = best.shape if keepdims else np.squeeze(best, axes).shape
    return r.recorded(Tensor(best.reshape(shape), x.dtype, error.reshape(shape)), [x], pullback)


def _stack(tensors, axis=0):
    if not tensors:
        raise Undecided
    return rearranged(lambda *xs: np.stack(xs, axis), *tensors)


def _argsort(x, axis):
    order = np.argsort(x.data, axis, kind="stable")
    ranked = rearranged(lambda a: np.moveaxis(np.take_along_axis(a, order, axis), axis, 0), x)
    if np.isinf(x.error).any() or r.is_close_call(ranked[1:], ranked[:-1]).any():
        raise Undecided
    return Tensor(order, "int32")


def _sort(x, axis):
    order = _argsort(x, axis)
    return _gather_elements(x, axis, order), order


def _argmax(x, axis):
    if x.shape[axis] == 0:
        raise Undecided
    best, peak = np.argmax(x.data, axis), _extreme(np.max, x, (axis,), True)
    is_open = (r.is_close_call(x, peak).sum(axis) > 1) | np.isinf(x.error).any(axis)
    return Tensor(best, "int64", np.where(is_open, np.inf, 0))


def _gather_elements(x, axis, index):
    return rearranged(lambda a: np.take_along_axis(a, index.decided(), axis), x)


def _cumsum(x, axis):
    def pullback(g):
        return ops.flip(_cumsum(ops.flip(g, (axis,)), axis), (axis,))

    return r.summed(lambda a: np.cumsum(a, axis), x, x.shape[axis], pullback)


def _index_add(x, indices, updates, axis):
    size = x.data.size
    places = np.take(np.arange(size).reshape(x.shape), indices.decided(), axis)
    return r.scattered(rearranged(np.append, x, updates), np.append(np.arange(size), places), x.shape)


def _pad(x, widths, value=0):
    pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * (len(x.shape) - len(widths) // 2)]
    return rearranged(lambda a, fill: np.pad(a, pairs[::-1], constant_values=fill), x, x.like(value))


def _mean(x, axes, keepdims=False):
    return x.sum(axes, keepdims) / Tensor(count := math.prod(x.shape[at] for at in axes), x.dtype, count * 2.0**-50)


def _softmax(x, axis):
    powers = ops.exp(x - ops.stop_gradient(ops.amax(x, (axis,), True)))
    return powers / powers.sum((axis,), True)


def _windows(x, size, stride, dilation=(1, 1)):
    """(batch, channels, rows, columns, taps)."""
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]

    def view(a):
        seen = sliding_window_view(a, spans, (2, 3))[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
        return seen.reshape((*seen.shape[:4], math.prod(size)))

    return rearranged(view, x)


def _conv2d(x, filters, *, stride, pad_mode, padding, dilation, groups):
    patches = _windows(_pad(x, (padding[1],) * 2 + (padding[0],) * 2), filters.shape[2:], stride, dilation)
    (batch, _, rows, cols, _), count, depth = patches.shape, filters.shape[0], math.prod(filters.shape[1:])
    columns = patches.transpose((0, 1, 4, 2, 3)).reshape((batch, groups, depth, rows * cols))
    return (filters.reshape((groups, count // groups, depth)) @ columns).reshape((batch, count, rows, cols))


def _grad(function, positions):
    def gradients(*inputs):
        result, pullback = r.vjp(function, inputs)
        found = pullback(Tensor(np.ones(result.shape), result.dtype))
        return found[positions] if isinstance(positions, int) else tuple(found[at] for at in positions)

    return gradients


def _jvp(function, inputs, tangents):
    """A pullback is linear, and its own pullback is the forward derivative."""
    result, pullback = r.vjp(function, inputs)
    _, forward = r.vjp(lambda g: pullback(g)[0], [Tensor(np.zeros(result.shape), result.dtype)])
    return result, forward(tangents[0])[0]


def _vmap(function, in_axes, out_axis):
    def mapped(*inputs):
        pairs = list(zip(inputs, in_axes, strict=True))
        examples = [
            [x if axis is None else x[(*[slice(None)] * axis, at)] for x, axis in pairs]
            for at in range(inputs[0].shape[in_axes[0]])
        ]
        return _stack([function(*example) for example in examples], out_axis)

    return mapped


ops = SimpleNamespace(
    **{name: functools.partial(r.smooth, *rules) for name, rules in _SMOOTH.items()},
    **{name: functools.partial(r.stepped, getattr(np, name)) for name in ("floor", "ceil", "round", "sign")},
    abs=lambda x: where(x < 0, -x, where(x <= 0, x * 0, x)),
    relu=lambda x: where(x <= 0, 0, x),
    maximum=lambda a, b: _extreme(np.max, _stack(r.aligned(a, b)), (0,)),
    minimum=lambda a, b: _extreme(np.min, _stack(r.aligned(a, b)), (0,)),
    amax=functools.partial(_extreme, np.max),
    amin=functools.partial(_extreme, np.min),
    any=lambda x, axes, keepdims: _extreme(np.max, x.astype("int64"), axes, keepdims).astype(bool),
    all=lambda x, axes, keepdims: _extreme(np.min, x.astype("int64"), axes, keepdims).astype(bool),
    sum=Tensor.sum,
    mean=_mean,
    softmax=_softmax,
    cumsum=_cumsum,
    sort=_sort,
    argmax=_argmax,
    where=where,
    stack=_stack,
    cat=lambda tensors, axis: rearranged(lambda *xs: np.concatenate(xs, axis), *tensors),
    flip=lambda x, axes: rearranged(lambda a: np.flip(a, axes), x),
    roll=lambda x, shift, axis: rearranged(lambda a: np.roll(a, shift, axis), x),
    tile=lambda x, counts: rearranged(lambda a: np.tile(a, counts), x),
    tril=lambda x, offset: where(Tensor(np.tri(*x.shape[-2:], offset), bool), x, 0),
    pad=_pad,
    broadcast_to=Tensor.broadcast_to,
    gather_elements=_gather_elements,
    index_add=_index_add,
    masked_select=lambda x, mask: x[mask],
    arange=lambda size: Tensor(np.arange(size), "int64"),
    full=lambda shape, value, dtype: Tensor(np.full(shape, value), dtype),
    conv2d=_conv2d,
    max_pool2d=lambda x, size, stride: _extreme(np.max, _windows(x, size, stride), (4,), first_wins=True),
    avg_pool2d=lambda x, size, stride: _mean(_windows(x, size, stride), (4,)),
    stop_gradient=lambda x: Tensor(x.data, x.dtype, x.error),
    assign=lambda parameter, value: parameter.become(value.copy()),
)
INTEGERS = ("int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64")
FLOATS = ("float32", "float64", "float16", "bfloat16")
ms = SimpleNamespace(
    **{name: np.dtype(name) for name in (*INTEGERS, *FLOATS)},
    bool_=r.BOOL,
    grad=_grad,
    jvp=_jvp,
    vmap=_vmap,
    recompute=lambda function, *inputs: function(*inputs),
)
