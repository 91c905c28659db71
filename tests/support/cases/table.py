"""One table of operators, each with an answer from NumPy or a closed form."""

import inspect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import mscc as ms
from mscc import Tensor, ops
from mscc.ir.tree import leaves, map_tree

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


X, Y, CUBE, VECTOR, ROW, SQUARE = normal(3, 4), normal(3, 4), normal(2, 3, 4), normal(3), normal(4), normal(2, 3, 3)
IMAGE, FILTERS, VOLUME = normal(2, 4, 5, 4), normal(6, 2, 3, 2), normal(1, 2, 2, 3, 2)
POSITIVE, UNIT = np.abs(X) + 0.5, 0.5 + 0.4 * np.tanh(X)
PROBABILITIES = UNIT / UNIT.sum(1, keepdims=True)
SPECIAL = np.array([1, np.nan, np.inf, -np.inf], np.float32)
INTS, DIVISORS = np.array([7, -7, 7, -6], np.int32), np.array([2, 2, -2, -2], np.int32)
TIES = np.array([[1, 3, 3, 1], [2, 2, 0, 0]], np.int32)
MASK, LABELS, ROWS = X > 0, np.array([2, 0, 3], np.int32), np.array([2, 0, 2], np.int32)
COLUMNS = np.array([[3, 0], [1, 2], [0, 2]], np.int64)


@dataclass
class Case:
    name: str
    expected: Any
    args: tuple
    kwargs: dict = field(default_factory=dict)

    @property
    def floats(self):
        """The positions of the arguments to differentiate by."""
        return tuple(at for at, arg in enumerate(self.args) if any(map(is_float, leaves(arg))))

    @property
    def is_differentiable(self):
        are_finite = all(np.isfinite(x).all() for x in leaves(self.args) if is_float(x))
        return self.floats and are_finite and any(map(is_float, leaves(self.expected))) and self.name not in CONSTANT

    def tensors(self, dtype=np.float32):
        def as_tensor(x):
            return Tensor(x.astype(dtype) if is_float(x) else x) if isinstance(x, np.ndarray) else x

        return map_tree(as_tensor, self.args)

    def run(self, args, spelling=None):
        spelling = spelling or self.name
        if spelling.startswith("Tensor."):
            return getattr(args[0], spelling.removeprefix("Tensor."))(*args[1:], **self.kwargs)
        offered = getattr(ops, spelling)
        if not isinstance(offered, type):
            return offered(*args, **self.kwargs)
        settings = inspect.signature(offered).parameters
        if not settings:
            return offered()(*args, **self.kwargs)
        if spelling == self.name:
            return offered(**self.kwargs)(*args)
        given = inspect.signature(getattr(ops, self.name)).bind(*args, **self.kwargs).arguments
        chosen = {name: given.pop(name) for name in settings if name in given}
        return offered(**chosen)(**given)

    def total(self, *args):
        """A sum that weighs every element of the result differently. Copies keep writes from reaching `args`."""
        results = self.run(map_tree(lambda x: x.copy() if isinstance(x, Tensor) else x, args))
        outputs = [x.ravel() for x in leaves(results) if x.dtype.is_float]
        return sum((x * ops.cos(ops.arange(x.shape[0], dtype=ms.float64))).sum() for x in outputs)


class Table(list):
    def add(self, name, expected, *args, **kwargs):
        self.append(Case(name, expected, args, kwargs))


CASES = Table()
case = CASES.add
# Their results hide from differentiation, or round away a small step.
CONSTANT = {"stop_gradient", "Tensor.detach", "Tensor.half", "Tensor.float", "BatchNorm", "ctc_loss"}


def is_float(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


def by_element(function, x):
    return np.vectorize(function)(x).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def standardized(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def updated(x, where, updates, ufunc=None):
    result = x.copy()
    ufunc.at(result, where, updates) if ufunc else result.__setitem__(where, updates)
    return result


def windows(x, size, widths=0, fill=0):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0), (0, 0), *(widths or [(0, 0)] * len(axes))], constant_values=fill)
    return sliding_window_view(padded, size, axes)


def correlated(x, filters, widths=0):
    axes = range(2, x.ndim)
    summed = np.tensordot(
        windows(x, filters.shape[2:], widths), filters, ([1, *(a + len(axes) for a in axes)], [1, *axes])
    )
    return np.moveaxis(summed, -1, 1)


def elementwise_cases():
    for name in "exp expm1 tanh sin cos sinh cosh exp2 square abs sign floor ceil trunc round".split():
        case(name, getattr(np, name)(X), X)
    for name in "sqrt log log1p log2 log10 reciprocal tan".split():
        case(name, getattr(np, name)(UNIT), UNIT)
    for name in ("sin", "cos", "tan", "tanh"):
        case(f"a{name}", getattr(np, f"arc{name}")(UNIT), UNIT)
    for name in ("isnan", "isinf", "isfinite"):
        case(name, getattr(np, name)(SPECIAL), SPECIAL)
    for name in "add maximum minimum true_divide equal not_equal less less_equal greater greater_equal".split():
        case(name, getattr(np, name)(X, ROW), X, ROW)
    for name in "floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor".split():
        case(name, getattr(np, name)(INTS, DIVISORS), INTS, DIVISORS)
    for name in ("logical_and", "logical_or", "logical_xor"):
        case(name, getattr(np, name)(MASK, Y > 0), MASK, Y > 0)
    for name, dtype in {"bool": "?", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}.items():
        case(f"Tensor.{name}", (3 * X).astype(dtype), 3 * X)
    case("sigmoid", sigmoid(X), X)
    case("erf", by_element(math.erf, X), X)
    case("erfc", by_element(math.erfc, X), X)
    case("bessel_i0", np.i0(np.float32([0.1, -3, 19, 22])), np.float32([0.1, -3, 19, 22]))
    case("rsqrt", POSITIVE**-0.5, POSITIVE)
    case("neg", -X, X)
    case("frac", np.modf(3 * X)[0], 3 * X)
    case("logical_not", ~MASK, MASK)
    case("bitwise_not", ~INTS, INTS)
    case("bitwise_left_shift", INTS << 2, INTS, 2)
    case("bitwise_right_shift", INTS >> 1, INTS, 1)
    case("population_count", np.uint8([3, 30, 3, 30]), INTS)
    case("mul", X * ROW, X, ROW)
    case("sub", X - 2 * Y, X, Y, alpha=2)
    case("div", X / POSITIVE, X, POSITIVE)
    case("div", np.int32([3, -3, -3, 3]), INTS, DIVISORS, rounding_mode="trunc")
    case("Div", np.float32([3.5, -3.5, -3.5, 3]), INTS, DIVISORS)
    case("RealDiv", np.int32([3, -3, -3, 3]), INTS, DIVISORS)
    case("pow", POSITIVE**Y, POSITIVE, Y)
    case("atan2", np.arctan2(X, Y), X, Y)
    case("where", np.where(MASK, X, ROW), MASK, X, ROW)
    case("Tensor.where", np.where(MASK, X, Y), X, MASK, Y)
    case("masked_fill", np.where(MASK, np.float32(9), Y), Y, MASK, 9)
    case("clamp", X.clip(-0.5, 0.25), X, -0.5, 0.25)
    case("lerp", X + UNIT * (Y - X), X, Y, UNIT)
    case("isclose", np.array([True, False, True, False]), SPECIAL, np.abs(SPECIAL) * np.float32(1 + 1e-6))
    case("cast", np.int32([7, -7, 7, -6]), INTS * np.float32(1.1), ms.int32)
    case("Tensor.astype", INTS.astype(np.int8), INTS, "int8")
    case("type_as", INTS.astype(np.int64), INTS, COLUMNS)


def reduction_cases():
    for name in ("sum", "prod", "mean", "amax", "amin", "var", "std"):
        case(name, getattr(np, name)(CUBE, 1), CUBE, 1)
        case(name, getattr(np, name)(X), X)
    for name in ("max", "min"):
        case(name, (getattr(X, name)(0), getattr(X, f"arg{name}")(0)), X, 0)
        case(f"Tensor.{name}", getattr(X, name)(1, keepdims=True), X, axis=1, keepdims=True)
        position = np.int64 if name == "max" else np.int32
        for args in [(CUBE, 1), (X,), (TIES, 1)]:
            case(f"arg{name}", position(getattr(np, f"arg{name}")(*args)), *args)
        case(f"arg{name}", position(1), SPECIAL)
        case(f"Arg{name}", getattr(X, f"arg{name}")(0).astype(np.int32), X, axis=0)
    case("sum", MASK.sum(), MASK)
    case("Tensor.sum", CUBE.sum((0, 2), keepdims=True), CUBE, dim=(0, 2), keepdim=True)
    case("reduce_sum", np.int8([44]), np.int8([100, 100, 100]), 0, True)
    case("reduce_prod", X.prod(0), X, 0)
    case("mean", np.int32(1), TIES)
    case("var", X.var(0, ddof=1), X, 0, 1)
    case("all", MASK.all(0), MASK, 0)
    case("any", MASK.any(1), MASK, 1)
    case("count_nonzero", np.int32([4, 2]), TIES, 1)
    case("logsumexp", np.log(np.exp(X).sum(1)), X, 1)
    case("logsumexp", np.float32([-np.inf, 1000 + math.log(2)]), np.float32([[-np.inf] * 2, [1000] * 2]), 1)
    case("cumsum", X[::-1].cumsum(0)[::-1] - X, X, 0, exclusive=True, reverse=True)
    case("Tensor.cumsum", CUBE.cumsum(1), CUBE, 1)


def layout_cases():
    case("shape", (3, 4), X)
    case("dtype", ms.float32, X)
    for name, expected in {"rank": 2, "Tensor.dim": 2, "size": 12, "Tensor.numel": 12}.items():
        case(name, expected, X)
    for name in ("identity", "Tensor.contiguous", "Tensor.copy", "Tensor.init_data", "stop_gradient", "Tensor.detach"):
        case(name, X, X)
    case("reshape", X.reshape(2, 6), X, (2, -1))
    case("Tensor.reshape", X.reshape(6, 2), X, -1, 2)
    case("reshape_as", X.reshape(4, 3), X, MASK.T)
    case("flatten", CUBE.reshape(2, 12), CUBE)
    case("Flatten", ROW[:, None], ROW)
    case("Tensor.flatten", CUBE.flatten("F"), CUBE, order="F")
    case("ravel", CUBE.ravel(), CUBE)
    case("expand_dims", X[..., None], X, -1)
    case("squeeze", X[None], X[None, :, None], 2)
    case("transpose", CUBE.transpose(2, 0, 1), CUBE, (2, 0, 1))
    case("Tensor.transpose", CUBE.swapaxes(1, 2), CUBE, 1, 2)
    case("Tensor.permute", CUBE.transpose(1, 2, 0), CUBE, 1, 2, 0)
    case("swapaxes", CUBE.swapaxes(0, 2), CUBE, 0, -1)
    case("moveaxis", np.moveaxis(CUBE, 0, -1), CUBE, 0, -1)
    case("t", X.T, X)
    case("broadcast_to", np.broadcast_to(ROW, (2, 4)), ROW, (2, -1))
    case("Tensor.expand", np.broadcast_to(ROW, (2, 4)), ROW, 2, 4)
    case("expand_as", np.broadcast_to(ROW, (3, 4)), ROW, MASK)
    case("tile", np.tile(X, (2, 1, 2)), X, (2, 1, 2))
    case("Tensor.repeat", np.tile(X, (2, 3)), X, 2, 3)
    case("flip", CUBE[::-1, :, ::-1], CUBE, (0, 2))
    case("narrow", X[:, 1:3], X, 1, -3, 2)
    case("slice", X[1:, 1:3], X, (1, 1), (-1, 2))
    case("strided_slice", CUBE[1, :2, 3:0:-2], CUBE, (1, 1, 3), (2, 2, 0), (1, 1, -2), 2, 0, 0, 0, 1)
    case("cat", np.concatenate([X, Y[:, :2]], 1), [X, Y[:, :2]], -1)
    case("stack", np.stack([X, Y], 1), (X, Y), 1)
    case("addn", X + Y + X, [X, Y, X])
    case("split", (X[:, :3], X[:, 3:]), X, 3, 1)
    case("split", (X[:1], X[1:]), X, [1, 2])
    case("Split", (X[:, :2], X[:, 2:]), X, axis=1, output_num=2)
    case("chunk", (X[:2], X[2:]), X, 2)
    case("unstack", tuple(X.T), X, 1)
    case("pad", np.pad(X[1:], ((0, 1), (1, 2)), constant_values=5), X, (1, 2, -1, 1), value=5)
    for mode, numpy_mode in {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}.items():
        case("pad", np.pad(X, ((1, 0), (2, 1)), numpy_mode), X, (2, 1, 1, 0), mode)
    case("Pad", np.pad(X, ((1, 0), (0, 2))), X, paddings=((1, 0), (0, 2)))
    case("padding", np.pad(X[:, :1], ((0, 0), (0, 2))), X[:, :1], 3)
    case("make_tuple", (X, Y), X, Y)
    case("tuple_getitem", Y, (X, Y), 1)


def creation_cases():
    for name in ("zeros", "ones"):
        case(name, getattr(np, name)((2, 3), np.float32), (2, 3))
        case(f"{name}_like", getattr(np, f"{name}_like")(INTS), INTS)
        case(f"Tensor.new_{name}", getattr(np, name)(2, np.int32), INTS, 2)
    case("full", np.float32([1.5, 1.5]), (2,), 1.5)
    case("fill", np.int8([3, 3]), ms.int8, (2,), 3)
    case("full_like", np.full_like(INTS, 3), INTS, 3)
    case("scalar_to_tensor", np.float32(2), 2)
    case("eye", np.eye(2, 3, dtype=np.float32), 2, 3)
    case("arange", np.arange(7, 0, -3), 7, 0, -3)
    case("arange", np.float32([0, 0.4, 0.8]), 0, 1, 0.4)
    case("arange", np.int32([1, 3, 5]), np.array(1, np.int32), np.array(6, np.int32), np.array(2, np.int32))
    case("linspace", np.linspace(VECTOR, 2 * VECTOR, 4, axis=-1, dtype=np.float32), VECTOR, 2 * VECTOR, 4)
    case("one_hot", np.eye(4, dtype=np.int64)[LABELS].T, LABELS, 4, axis=0)
    case("meshgrid", tuple(np.meshgrid(VECTOR, ROW)), VECTOR, ROW)
    case("Meshgrid", tuple(np.meshgrid(VECTOR, ROW, indexing="ij")), (VECTOR, ROW), indexing="ij")


def indexing_cases():
    own_rows = np.arange(3)[:, None]
    case("gather", CUBE[:, :, COLUMNS], CUBE, COLUMNS, 2)
    case("gather", np.stack([CUBE[0][:, [3, 0]], CUBE[1][:, [1, 2]]]), CUBE, COLUMNS[:2], 2, 1)
    case("index_select", X[:, ROWS], X, 1, ROWS)
    case("take", X.take(COLUMNS), X, COLUMNS)
    case("gather_nd", X.T[COLUMNS[:, 0], COLUMNS[:, 1]], X.T, COLUMNS)
    case("gather_elements", X[own_rows, COLUMNS], X, 1, COLUMNS)
    case("Tensor.gather", X[own_rows, COLUMNS], X, 1, COLUMNS)
    case("Tensor.gather", X[ROWS], X, ROWS, 0)
    case("nonzero", np.argwhere(TIES), TIES)
    case("masked_select", Y[MASK], Y, MASK)
    case("repeat_interleave", X.repeat(2, 1), X, 2, 1)
    case("repeat_interleave", X.repeat(ROWS, 0), X, ROWS, 0)
    case("roll", np.roll(X, (1, -2), (0, 1)), X, (1, -2), (0, 1))
    for name, ufunc in {
        "update": None,
        "add": np.add,
        "sub": np.subtract,
        "max": np.maximum,
        "min": np.minimum,
    }.items():
        case(f"tensor_scatter_{name}", updated(X, ROWS, Y, ufunc), X, ROWS[:, None], Y)
        case(f"scatter_nd_{name}", updated(X, ROWS, Y, ufunc), X, ROWS[:, None], Y)
        case(f"scatter_{name}", updated(X, ROWS, Y, ufunc), X, ROWS, Y)
    case("scatter_nd", updated(0 * X, ROWS, Y, np.add), ROWS[:, None], Y, (3, 4))
    case("tensor_scatter_elements", updated(X, (own_rows, COLUMNS), Y[:, :2], np.add), X, COLUMNS, Y[:, :2], 1, "add")
    case("scatter", updated(X, (own_rows, COLUMNS), Y[:, :2]), X, 1, COLUMNS, Y)
    for name in ("index_add", "Tensor.index_add"):
        case(name, updated(X.T, ROWS, Y[:, :3].T, np.add).T, X, ROWS, Y[:, :3], 1)
    case("unsorted_segment_sum", np.stack([0 * ROW, X[0] + X[2]]), X, ROWS - 1, 2)
    case("sort", (np.sort(X, 0), X.argsort(0).astype(np.int32)), X, 0)
    case("argsort", np.int32([[1, 2, 0, 3], [0, 1, 2, 3]]), TIES, descending=True)
    case("topk", (np.sort(X, 0)[:2], X.argsort(0)[:2].astype(np.int32)), X, 2, 0, False)
    case("top_k", (np.int32([[3], [2]]), np.int32([[1], [0]])), TIES, 1)
    case("unique", (np.int32([7, -7, -6]), np.int32([0, 1, 0, 2])), INTS)
    case("unique_with_pad", (np.int32([7, -7, -6, 9]), np.int32([0, 1, 0, 2])), INTS, 9)
    case("assign", np.broadcast_to(ROW, (3, 4)), X, ROW)
    case("Tensor.copy_", Y, X, Y)
    case("Tensor.fill_", 0 * INTS + 3, INTS, 3)
    case("assign_add", X + Y, X, Y)
    case("assign_sub", X - Y, X, Y)
    case("Tensor.zero_", 0 * INTS, INTS)
    m, v = 0.9 * Y + 0.1 * UNIT, 0.5 * POSITIVE + 0.5 * UNIT**2
    case("Adam", (X - 0.2 * m / (np.sqrt(v) + 0.01), m, v), X, Y, POSITIVE, 0.75, 0.75, 0.1, 0.9, 0.5, 0.01, UNIT)


def matrix_cases():
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    case("matmul", CUBE @ X.T, CUBE, X.T)
    case("MatMul", X.T @ Y, X, Y, transpose_a=True)
    case("BatchMatMul", CUBE @ X.T, CUBE, X, transpose_b=True)
    case("dense", X @ Y.T + VECTOR, X, Y, VECTOR)
    case("bias_add", CUBE + VECTOR[:, None], CUBE, VECTOR)
    case("tensor_dot", np.tensordot(CUBE, X.T, ((1, 2), (1, 0))), CUBE, X.T, ((1, 2), (1, 0)))
    case("dot", X.T.dot(CUBE), X.T, CUBE)
    case("outer", np.outer(VECTOR, ROW), VECTOR, ROW)
    case("matrix_solve", np.linalg.solve(SQUARE.swapaxes(1, 2), CUBE), SQUARE, CUBE, True)
    for order, axis in ((None, None), (3, 1), (1, None), (math.inf, None), (-math.inf, 0)):
        case("norm", np.linalg.norm(X, order, axis), X, order, axis)
    case("L2Normalize", X / lengths, X, axis=1)
    case("cdist", np.linalg.norm(X[:, None] - Y, axis=2), X, Y)
    case("renorm", X * np.minimum(1, 1.2 / lengths), X, 2, 0, 1.2)
    case("tril", np.tril(CUBE, 1), CUBE, 1)
    case("triu", np.triu(TIES), TIES)
    case("matrix_band_part", np.triu(X, -1), X, 1, -1)
    case("diag", np.diag(ROW), ROW)


def network_cases():
    wide, softplus = 4 * X, np.log1p(np.exp(X))
    case("relu", X.clip(0), X)
    case("relu6", wide.clip(0, 6), wide)
    case("leaky_relu", np.maximum(X, 0.2 * X), X)
    case("prelu", np.where(X > 0, X, ROW * X), X, ROW)
    case("elu", np.where(X > 0, X, np.expm1(X)), X)
    case("celu", np.where(X > 0, X, 2 * np.expm1(X / 2)), X, 2.0)
    case("selu", 1.050701 * np.where(X > 0, X, 1.673263 * np.expm1(X)), X)
    case("gelu", X * (1 + by_element(math.erf, X / math.sqrt(2))) / 2, X)
    case("GeLU", X * (1 + np.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3))) / 2, X)
    case("silu", X * sigmoid(X), X)
    case("softplus", np.logaddexp(0, 60 * X), 60 * X)
    case("logsigmoid", np.log(sigmoid(X)), X)
    case("mish", X * np.tanh(softplus), X)
    case("softsign", X / (1 + np.abs(X)), X)
    case("hardsigmoid", (wide / 6 + 0.5).clip(0, 1), wide)
    case("hardswish", wide * (wide / 6 + 0.5).clip(0, 1), wide)
    case("softmax", np.exp(log_softmax(X, 0)), X, 0)
    case("log_softmax", log_softmax(X), X)
    statistics = X.mean(1, keepdims=True), X.var(1, keepdims=True)
    case("LayerNorm", (standardized(X, 1, 0.1) * ROW + Y[0], *statistics), X, ROW, Y[0], epsilon=0.1)
    case("layer_norm", standardized(CUBE, (1, 2), 1e-5) * X + Y, CUBE, (3, 4), X, Y)
    case(
        "BatchNorm",
        ((X - Y[1]) / np.sqrt(UNIT[0] + 1e-5) * ROW + Y[0], ROW, Y[0], Y[1], UNIT[0]),
        X,
        ROW,
        Y[0],
        Y[1],
        UNIT[0],
    )
    case(
        "group_norm",
        standardized(IMAGE.reshape(2, 2, -1), 2, 1e-5).reshape(IMAGE.shape) * ROW[:, None, None],
        IMAGE,
        2,
        ROW,
    )
    root = np.sqrt((X * X).mean(1, keepdims=True) + 1e-6)
    case("rms_norm", (X / root * ROW, 1 / root), X, ROW)
    case("batch_norm", standardized(X, 0, 1e-5) * ROW + Y[0], X, Y[1], UNIT[0], ROW, Y[0], True)

    gap, surprise, weights = np.abs(X - Y), -log_softmax(X)[np.arange(3), LABELS], UNIT[0][LABELS]
    case("mse_loss", (gap**2).mean(), X, Y)
    case("l1_loss", gap.sum(), X, Y, "sum")
    case("smooth_l1_loss", np.where(gap < 1, gap**2 / 2, gap - 0.5), X, Y)
    case("binary_cross_entropy", (softplus - UNIT * X).mean(), sigmoid(X), UNIT)
    case("binary_cross_entropy_with_logits", ((softplus - UNIT * X) * ROW).mean(), X, UNIT, ROW)
    case("nll_loss", surprise.mean(), log_softmax(X), LABELS)
    case("cross_entropy", surprise.mean(), X, LABELS)
    case("cross_entropy", surprise[0], X[0], LABELS[:1])
    case("cross_entropy", (surprise * weights)[:2].sum() / weights[:2].sum(), X, LABELS, UNIT[0], 3)
    case("cross_entropy", 0.9 * surprise.sum() - 0.025 * log_softmax(X).sum(), X, LABELS, None, -100, "sum", 0.1)
    case("cross_entropy", surprise[None], X.T[None], LABELS[None], reduction="none")
    case("cross_entropy", -(PROBABILITIES * log_softmax(Y)).sum(1).mean(), Y, PROBABILITIES)
    both = -(PROBABILITIES * log_softmax(Y)).sum(1), np.exp(log_softmax(Y)) - PROBABILITIES
    case("SoftmaxCrossEntropyWithLogits", both, Y, PROBABILITIES)


def window_cases():
    halves = [correlated(IMAGE[:, 2 * g : 2 * g + 2], FILTERS[3 * g : 3 * g + 3], [(1, 1), (0, 1)]) for g in (0, 1)]
    cubes, ones = normal(2, 2, 2, 2, 1), windows(np.ones_like(IMAGE), (2, 2), [(0, 1)] * 2).sum((4, 5))
    case("conv1d", correlated(CUBE, SQUARE, [(1, 1)]) + ROW[:2, None], CUBE, SQUARE, ROW[:2], 1, "pad", 1)
    case("conv2d", np.concatenate(halves, 1)[:, :, ::2], IMAGE, FILTERS, None, (2, 1), "same", groups=2)
    case("conv3d", correlated(VOLUME, cubes), VOLUME, cubes)
    dilated = updated(np.zeros((6, 2, 5, 3), np.float32), np.s_[..., ::2, ::2], FILTERS)
    case(
        "Conv2D",
        correlated(IMAGE[:, :2], dilated),
        IMAGE[:, :2],
        FILTERS,
        out_channel=6,
        kernel_size=(3, 2),
        dilation=2,
    )
    spread = np.zeros((1, 2, 4, 6, 4), np.float32)
    for d, h, w in np.ndindex(2, 3, 2):
        spread[0, :, 2 * d : 2 * d + 2, 2 * h : 2 * h + 2, 2 * w : 2 * w + 1] += np.tensordot(
            VOLUME[0, :, d, h, w], cubes, 1
        )
    case("Conv3DTranspose", spread, VOLUME, cubes, in_channel=2, out_channel=2, kernel_size=(2, 2, 1), stride=2)
    case("max_pool2d", windows(IMAGE, (3, 3), [(1, 1)] * 2, -np.inf).max((4, 5))[..., ::2, ::2], IMAGE, 3, 2, 1)
    case("avg_pool2d", windows(IMAGE, (2, 2), [(1, 1)] * 2).mean((4, 5)), IMAGE, 2, 1, 1)
    case("MaxPool", windows(IMAGE, (2, 2)).max((4, 5)), IMAGE, kernel_size=2)
    case("AvgPool", windows(IMAGE, (2, 2), [(0, 1)] * 2).sum((4, 5)) / ones, IMAGE, kernel_size=2, pad_mode="same")
    case("lrn", X / np.sqrt(1 + windows(X[None] ** 2, 3, [(1, 1)]).sum(-1)[0]), X, 1)


elementwise_cases()
reduction_cases()
layout_cases()
creation_cases()
indexing_cases()
matrix_cases()
network_cases()
window_cases()

# Operators without one right answer: their arguments, and the mean and variance of what they draw.
DRAWS = {
    "rand": (((20000,),), 0.5, 1 / 12),
    "rand_like": ((np.zeros(20000),), 0.5, 1 / 12),
    "randn": ((100, 200), 0, 1),
    "randn_like": ((np.zeros(20000),), 0, 1),
    "standard_normal": (((20000,),), 0, 1),
    "StandardNormal": (((20000,),), 0, 1),
    "normal": (((20000,), 3, 0.5), 3, 0.25),
    "uniform": (((20000,), -1, 2), 0.5, 0.75),
    "randint": ((-1, 2, (20000,)), 0, 2 / 3),
    "randperm": ((50,), 24.5, 208.25),
    "dropout": ((np.ones(20000, np.float32), 0.2), 1, 0.25),
}


def assert_matches(actual, expected, label, tolerance=2e-5):
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), label
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, label, tolerance)
    elif isinstance(expected, np.ndarray | np.generic | Tensor):
        got, wanted = actual.asnumpy(), np.asarray(expected)
        assert got.shape == wanted.shape, label
        # NumPy 1 takes a float32 scalar with a Python float to float64.
        assert got.dtype == wanted.dtype or (is_float(got) and is_float(wanted) and not wanted.ndim), label
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), tolerance, tolerance, err_msg=label)
    else:
        assert actual == expected, label
