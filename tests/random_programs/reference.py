"""The tester's oracle: a tensor in plain NumPy, with its own reverse mode. Nothing here comes from mscc.

Each element carries an estimate of how far a correct implementation may stray from it. That is zero wherever IEEE 754
or integer arithmetic leaves no freedom, and infinite where rounding could tip a comparison either way.
"""

import copy
import functools
import operator
from contextlib import contextmanager

import ml_dtypes
import numpy as np

BOOL, BFLOAT16, FLOAT32 = np.dtype(bool), np.dtype(ml_dtypes.bfloat16), np.dtype("float32")
# How many times its estimate an error may be.
MARGIN = 8
# For each float: the relative error of one operation, the smallest step, and a size that is too close to overflow.
# The oracle itself works in float64, and so cannot vouch for that type's last bits.
FORMATS = {
    np.dtype("float16"): (2.0**-10, 2.0**-24, 3e4),
    BFLOAT16: (2.0**-7, 2.0**-133, 1e30),
    FLOAT32: (2.0**-23, 2.0**-149, 1e30),
    np.dtype("float64"): (2.0**-46, 2.0**-1074, 1e30),
}
_tapes = []
_sweeps = []


class Undecided(Exception):
    """The program has no one right answer on these inputs."""


def rounded(data, dtype):
    if dtype not in FORMATS:
        return np.asarray(data).astype(dtype)
    data = np.asarray(data, np.float64)
    if dtype == BFLOAT16:  # ml_dtypes would round twice, through float32.
        step = np.ldexp(1.0, np.maximum(np.frexp(data)[1], -125) - 8)
        return np.asarray(np.rint(data / step) * step)
    return data.astype(dtype).astype(np.float64)


class Tensor:
    def __init__(self, data, dtype, error=None):
        self.dtype = np.dtype(dtype)
        self.data = rounded(data, self.dtype)
        self.shape = self.data.shape
        self.error = np.zeros(self.shape) if error is None else np.where(np.isnan(error), np.inf, error)
        self.key = object()

    def like(self, other):
        return other if isinstance(other, Tensor) else Tensor(other, self.dtype)

    def decided(self):
        if self.error.any():
            raise Undecided
        return self.data

    def become(self, other):
        vars(self).update({name: item for name, item in vars(other).items() if name != "taken_from"})

    def __bool__(self):
        return bool(self.decided())

    def __int__(self):
        return int(self.decided())

    def __getitem__(self, index):
        index = _plain(index)
        part = rearranged(lambda x: x[index], self)
        part.taken_from = self, index
        return part

    def __setitem__(self, index, update):
        index = _plain(index)

        def written(old, new):
            old = old.copy()
            old[index] = new
            return old

        self.become(rearranged(written, copy.copy(self), self.like(update)))
        # Programs write only to views that they have just taken, as in `x[i][j] = y`.
        if (taken_from := vars(self).get("taken_from")) is not None:
            taken_from[0][taken_from[1]] = self

    def copy(self):
        return rearranged(lambda x: x, self)

    def reshape(self, shape):
        return rearranged(lambda x: x.reshape(shape), self)

    def transpose(self, axes):
        return rearranged(lambda x: x.transpose(axes), self)

    def swapaxes(self, first, second):
        return rearranged(lambda x: x.swapaxes(first, second), self)

    def broadcast_to(self, shape):
        return self if shape == self.shape else rearranged(lambda x: np.broadcast_to(x, shape), self)

    def astype(self, dtype):
        dtype, source = np.dtype(dtype), self.dtype
        if dtype == BOOL:
            return compared(np.not_equal, self, 0)
        if dtype in FORMATS:
            is_free = (self.error > 0) | (source not in FORMATS and np.abs(self.data.astype(float)) > 2**24)
            result = _computed(self.data, dtype, self.error, is_free)
            return recorded(result, [self], lambda g: g.astype(source)) if source in FORMATS else result
        if source not in FORMATS:
            return Tensor(self.data, dtype, self.error)
        whole, limits = stepped(np.trunc, self), np.iinfo(dtype)
        inside = np.where((whole.data > limits.min) & (whole.data < limits.max), whole.data, 0).astype(dtype)
        inside[whole.data >= limits.max], inside[whole.data <= limits.min] = limits.max, limits.min
        return Tensor(inside, dtype, whole.error)

    def sum(self, axes=None, keepdims=False):
        kept = np.sum(self.error, axes, keepdims=True).shape
        count, shape = self.data.size // max(np.prod(kept, dtype=int), 1), self.shape
        return summed(
            lambda x: np.sum(x, axes, keepdims=keepdims), self, count, lambda g: g.reshape(kept).broadcast_to(shape)
        )

    def __neg__(self):
        return recorded(Tensor(-self.data, self.dtype, self.error), [self], operator.neg)

    def __invert__(self):
        return Tensor(~self.data, self.dtype, self.error)

    def __add__(self, other):
        a, b = aligned(self, other)
        return recorded(_exactly(np.add, a, b, a.error + b.error), [a, b], lambda g: g, lambda g: g)

    def __sub__(self, other):
        return self + -self.like(other)

    def __mul__(self, other):
        a, b = aligned(self, other)
        error = _scaled(a.error, b.data) + _scaled(b.error, a.data) + _scaled(a.error, MARGIN * b.error)
        return recorded(_exactly(np.multiply, a, b, error), [a, b], lambda g: g * b, lambda g: g * a)

    def __truediv__(self, other):
        a, b = aligned(self, other)
        error = _scaled(a.error, 1 / b.data) + _scaled(b.error, a.data / b.data**2)
        error = np.where(2 * MARGIN * b.error > np.abs(b.data), np.inf, error)
        return recorded(_exactly(np.divide, a, b, error), [a, b], lambda g: g / b, lambda g: -(g / b) * (a / b))

    def __matmul__(self, other):
        batch = np.broadcast_shapes(self.shape[:-2], other.shape[:-2])
        a, b = (x.broadcast_to((*batch, *x.shape[-2:])) for x in (self, other))
        if a.dtype not in FORMATS:
            return Tensor(a.decided() @ b.decided(), a.dtype)
        # Errors of both signs meet here. Adding their sizes would leave nothing to check after a few layers.
        error = np.sqrt(a.error**2 @ (_finite(b.data) + b.error) ** 2 + _finite(a.data) ** 2 @ b.error**2)
        # Where the terms have one sign, as in a recurrence on positive weights, a common relative error adds up.
        x, y = (np.where(np.isfinite(each.data), each.data, 0) for each in (a, b))
        error = np.fmax(error, np.abs((np.sign(x) * a.error) @ y) + np.abs(x @ (np.sign(y) * b.error)))
        is_free = not (_is_on_grid(a, 2**4) and _is_on_grid(b, 2**4))
        result = _total(a.data @ b.data, _finite(a.data) @ _finite(b.data), a.shape[-1], a.dtype, error, is_free)
        return recorded(result, [a, b], lambda g: g @ b.swapaxes(-1, -2), lambda g: a.swapaxes(-1, -2) @ g)


def _plain(index):
    return tuple(map(_plain, index)) if isinstance(index, tuple) else getattr(index, "decided", lambda: index)()


def _finite(data):
    return np.where(np.isfinite(data), np.abs(data), 0)


def _scaled(error, factor):
    return np.where(error > 0, error * np.abs(factor), 0) if error.any() else error


def _is_on_grid(x, steps):
    return not x.error.any() and not np.any(_finite(x.data) * steps % 1)


def _computed(data, dtype, error, is_free, roundings=1):
    """`is_free` marks the elements that may round in another way than the oracle's."""
    relative, step, largest = FORMATS[dtype]
    size = _finite(np.asarray(data, np.float64))
    if size.size and size.max() > largest:
        raise Undecided
    return Tensor(data, dtype, error + roundings * (size * relative + (size > 0) * step) * (is_free | bool(_sweeps)))


def _exactly(function, a, b, error):
    if a.dtype not in FORMATS:
        return Tensor(function(a.data, b.data), a.dtype, a.error + b.error)
    return _computed(function(a.data, b.data), a.dtype, error, error > 0)


def _total(data, magnitude, count, dtype, error, is_free):
    """A sum in any order, which is exact if its terms are short enough. Halves are summed in float32."""
    is_free = is_free | (magnitude >= 2**15) | bool(_sweeps)
    relative = FORMATS[dtype if _sweeps or dtype.itemsize > 2 else FLOAT32][0]
    return _computed(data, dtype, error + is_free * magnitude * relative * (1 + min(count, 256) / 16), is_free)


def aligned(*operands):
    first = next(x for x in operands if isinstance(x, Tensor))
    tensors = [first.like(x) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return [x.broadcast_to(shape) for x in tensors]


def recorded(result, operands, *pullbacks):
    if result.dtype in FORMATS:
        for tape, active in _tapes:
            if links := [(x.key, back) for x, back in zip(operands, pullbacks, strict=True) if x.key in active]:
                tape.append((result.key, links))
                active.add(result.key)
    return result


def rearranged(function, *tensors):
    """Any NumPy function that only moves elements. Applying it to their positions gives its derivative."""
    result = Tensor(function(*(x.data for x in tensors)), tensors[0].dtype, function(*(x.error for x in tensors)))
    shapes = [x.shape for x in tensors]

    def pullback(position, g):
        shape, size = shapes[position], int(np.prod(shapes[position]))
        marks = [np.arange(size).reshape(shape) if at == position else np.full(s, size) for at, s in enumerate(shapes)]
        return scattered(g, np.asarray(function(*marks)), shape)

    return recorded(result, tensors, *(functools.partial(pullback, at) for at in range(len(tensors))))


def scattered(x, places, shape):
    """Adds each element at its flat place in zeros of this shape. The place past the end drops it."""
    size, zero = int(np.prod(shape)), Tensor([0], x.dtype)

    def add(terms):
        totals = np.zeros(size + 1, terms.dtype)
        np.add.at(totals, places.ravel(), terms.ravel())
        return totals[:size].reshape(shape)

    count = add(np.ones(x.shape)).max(initial=0)
    return summed(add, x, count, lambda g: rearranged(lambda g, end: np.append(g, end)[places], g, zero))


def summed(function, x, count, pullback):
    """Any NumPy function whose results are sums of up to `count` elements."""
    if x.dtype not in FORMATS:
        return Tensor(function(x.data), x.dtype, function(x.error))
    is_free = not _is_on_grid(x, 2**8)
    result = _total(function(x.data), function(_finite(x.data)), count, x.dtype, function(x.error), is_free)
    return recorded(result, [x], pullback)


def is_close_call(a, b):
    doubt = MARGIN * (a.error + b.error)
    return (doubt > 0) & ((np.abs(a.data.astype(float) - b.data) <= doubt) | np.isinf(doubt))


def compared(function, a, b):
    a, b = aligned(a, b)
    return Tensor(function(a.data, b.data), BOOL, np.where(is_close_call(a, b), np.inf, 0))


def discrete(function, a, b):
    """An operation that has no derivative, and no tolerance."""
    a, b = aligned(a, b)
    return Tensor(function(a.data, b.data), a.dtype, np.where(a.error + b.error > 0, np.inf, 0))


def stepped(function, x):
    low, high = (function(x.data + side * MARGIN * x.error) for side in (-1, 1))
    return Tensor(function(x.data), x.dtype, np.where((x.error > 0) & (low != high), np.inf, 0))


def smooth(function, slope, x):
    """`slope` takes the operand and the result."""
    data = function(x.data)
    change = np.maximum(*(np.abs(function(x.data + side * MARGIN * x.error) - data) for side in (-1, 1))) / MARGIN
    error = np.where(x.error > 0, np.where(MARGIN * x.error < 1, change, np.inf), 0)
    result = _computed(data, x.dtype, error, True, roundings=2)
    return recorded(result, [x], lambda g: g * slope(x, result))


def where(condition, a, b):
    a, b = aligned(a, b)
    shape = np.broadcast_shapes(condition.shape, a.shape)
    condition, a, b = (x.broadcast_to(shape) for x in (condition, a, b))
    either = np.abs(a.data - b.data) + a.error + b.error if a.dtype in FORMATS else np.inf
    error = np.where(condition.error > 0, either, np.where(condition.data, a.error, b.error))
    result = Tensor(np.where(condition.data, a.data, b.data), a.dtype, error)
    return recorded(result, [a, b], lambda g: where(condition, g, 0), lambda g: where(condition, 0, g))


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tensor, f"__{_name}__", lambda a, b, name=_name: compared(getattr(operator, name), a, b))
for _name in ("and", "or", "xor", "floordiv", "mod"):
    setattr(Tensor, f"__{_name}__", lambda a, b, name=_name: discrete(getattr(operator, f"__{name}__"), a, b))


@contextmanager
def _pushed(stack, item):
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def vjp(function, inputs):
    """The result, and its pullback. That is made of these same operations, so it can be differentiated in turn."""
    inputs, tape = [x.copy() for x in inputs], []
    with _pushed(_tapes, (tape, {x.key for x in inputs})):
        result = function(*inputs)

    def pullback(cotangent):
        sums = {result.key: cotangent}
        with _pushed(_sweeps, tape):
            for key, links in reversed(tape):
                for source, back in links if key in sums else ():
                    part = back(sums[key])
                    sums[source] = sums[source] + part if source in sums else part
        return tuple(sums[x.key] if x.key in sums else Tensor(np.zeros(x.shape), x.dtype) for x in inputs)

    return result, pullback
