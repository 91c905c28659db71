"""Transforms for any column, and those that combine other transforms. Each may also be called directly."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mscc.dataset import arguments
from mscc.dataset.randomness import generator
from mscc.dataset.rows import as_column, is_pil, is_text, padded
from mscc.dataset.schemas import column_dtype
from mscc.ir import dtypes
from mscc.ir.dtypes import Array
from mscc.names import explains_missing_names

_PYTHON_ONLY = frozenset(
    "FiveCrop Grayscale HsvToRgb LinearTransformation MixUp RandomErasing RandomGrayscale RandomOrder "
    "RandomPerspective RgbToHsv TenCrop ToPIL".split()
)


def _in_turn(transforms: Iterable[Any], values: tuple[Any, ...]) -> Any:
    for transform in transforms:
        result = transform(*values)
        values = result if isinstance(result, tuple) else (result,)
    return values[0] if len(values) == 1 else values


class _Combination:
    def __init__(self, transforms: Sequence[Any]) -> None:
        if not isinstance(transforms, list | tuple):
            raise TypeError(f"`transforms` must be a list, not {type(transforms).__name__}")
        if not transforms:
            raise ValueError("`transforms` is empty")
        self.transforms = [arguments.function(f"transforms[{at}]", each) for at, each in enumerate(transforms)]


def _is_python_only(transform: Any) -> bool:
    kind = type(transform)
    if not kind.__module__.startswith("mscc.dataset."):
        return False
    inner = transform.transforms if isinstance(transform, _Combination) else ()
    return kind.__name__ in _PYTHON_ONLY or getattr(transform, "to_pil", False) or any(map(_is_python_only, inner))


class Compose(_Combination):
    """Applies the transforms in turn.

    As in MindSpore, a direct call returns a tuple, even of one result, if it is given a PIL image or has a transform
    that MindSpore has only in Python, such as `ToPIL` or `Decode(to_pil=True)`.
    """

    def __call__(self, *values: Any) -> Any:
        if (len(values) == 1 and is_pil(values[0])) or _is_python_only(self):
            result = _in_turn(self.transforms, values)
            return result if isinstance(result, tuple) else (result,)
        result = _in_turn(self.transforms, tuple(map(as_column, values)))
        return tuple(map(as_column, result)) if isinstance(result, tuple) else as_column(result)


class RandomApply(_Combination):
    """Applies all the transforms with probability `prob`, and otherwise none."""

    def __init__(self, transforms: Sequence[Any], prob: float = 0.5) -> None:
        super().__init__(transforms)
        if not 0 <= prob <= 1:
            raise ValueError(f"`prob` must be from 0 to 1, but is {prob}")
        self.prob = prob

    def __call__(self, *values: Any) -> Any:
        return _in_turn(self.transforms if generator().random() < self.prob else (), values)


class RandomChoice(_Combination):
    """Applies one of the transforms, at random."""

    def __call__(self, *values: Any) -> Any:
        return _in_turn([self.transforms[generator().integers(len(self.transforms))]], values)


class RandomOrder(_Combination):
    """Applies all the transforms, in a random order."""

    def __call__(self, *values: Any) -> Any:
        return _in_turn([self.transforms[at] for at in generator().permutation(len(self.transforms))], values)


class TypeCast:
    """Converts to a dtype, mscc's or NumPy's."""

    def __init__(self, data_type: Any) -> None:
        self.data_type = column_dtype(data_type)

    def __call__(self, data: Any) -> Array:
        return np.asarray(data).astype(self.data_type)


class OneHot:
    """Turns integer labels into rows of their own dtype, or with smoothing into float64 rows."""

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        if not 0 <= smoothing_rate <= 1:
            raise ValueError(f"`smoothing_rate` must be from 0 to 1, but is {smoothing_rate}")
        self.num_classes, self.smoothing_rate = arguments.integer("num_classes", num_classes, 1), smoothing_rate

    def __call__(self, data: Any) -> Array:
        labels, count = np.squeeze(np.asarray(data)), self.num_classes
        if labels.dtype.kind not in "iu":
            raise RuntimeError(f"OneHot takes integers, not {labels.dtype}")
        if labels.size and not -count <= int(labels.min()) <= int(labels.max()) < count:
            raise RuntimeError(f"OneHot has {count} classes, but the labels are from {labels.min()} to {labels.max()}")
        hot: Array = labels.astype(np.int64)[..., None] % count == np.arange(count)
        if self.smoothing_rate:
            return np.asarray(hot * (1.0 - self.smoothing_rate) + self.smoothing_rate / count)
        return hot.astype(labels.dtype)


def _like(array: Array, value: Any, transform: str) -> Array:
    """Returns a constant in the array's dtype."""
    constant = np.asarray(value)
    if is_text(constant) != is_text(array):
        raise RuntimeError(f"{transform} cannot use {value!r} with an array of {array.dtype}")
    return constant if is_text(array) else constant.astype(array.dtype)


class Fill:
    """Sets every element to one value."""

    def __init__(self, fill_value: Any) -> None:
        self.fill_value = fill_value

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        return np.full(array.shape, _like(array, self.fill_value, "Fill"))


class Slice:
    """Selects along the first axes, each by an int, a list of them, a slice, or None or `...` for all. No axis goes."""

    def __init__(self, *slices: Any) -> None:
        if not all(each is ... or isinstance(each, int | list | slice | None) for each in slices):
            raise TypeError("Slice takes ints, lists of ints, slices, None and `...`")
        self.slices = slices

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        try:
            for axis, each in enumerate(self.slices):
                choice = slice(None) if each is None or each is ... or each is True else each
                array = array[(*[slice(None)] * axis, [choice] if isinstance(choice, int) else choice)]
        except IndexError as error:
            raise RuntimeError(f"Slice does not fit an array of shape {list(np.shape(data))}: {error}") from None
        return array.copy()


class PadEnd:
    """Fills or cuts the end of each axis to reach `pad_shape`, in which None keeps a size."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        self.pad_shape = [arguments.optional_integer("pad_shape", size, 1) for size in pad_shape]
        self.pad_value = pad_value

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        if array.ndim == 0:
            return array
        kept = (*array.shape, *[0] * len(self.pad_shape))
        return padded(array, [size or kept[axis] for axis, size in enumerate(self.pad_shape)], self.pad_value)


class Relational(enum.IntEnum):
    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


class Mask:
    """Compares each element with a constant, which is first converted to the array's dtype."""

    def __init__(self, operator: Relational, constant: Any, dtype: Any = dtypes.bool_) -> None:
        self.operator, self.constant, self.dtype = Relational(operator), constant, column_dtype(dtype)

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        return np.asarray(
            getattr(operator, self.operator.name.lower())(array, _like(array, self.constant, "Mask")), self.dtype
        )


class Concatenate:
    """Joins columns of rank 1, between `prepend` and `append`."""

    def __init__(self, axis: int = 0, prepend: Any = None, append: Any = None) -> None:
        self.axis, self.prepend, self.append = arguments.integer("axis", axis, -1, 0), prepend, append

    def __call__(self, *columns: Any) -> Array:
        arrays = [np.asarray(each) for each in (self.prepend, *columns, self.append) if each is not None]
        if any(array.ndim != 1 for array in arrays):
            raise RuntimeError(f"Concatenate takes arrays of rank 1, not of shapes {[each.shape for each in arrays]}")
        if len({array.dtype.kind if is_text(array) else array.dtype for array in arrays}) > 1:
            raise RuntimeError(f"Concatenate takes arrays of one dtype, not {[str(each.dtype) for each in arrays]}")
        return np.concatenate(arrays)


class Duplicate:
    """Makes two columns of one."""

    def __call__(self, data: Any) -> tuple[Array, Array]:
        return np.array(data), np.array(data)


class Unique:
    """Gives the distinct elements as they first occur, each element's position among those, and their counts."""

    def __call__(self, data: Any) -> tuple[Array, Array, Array]:
        values, firsts, positions, counts = np.unique(np.asarray(data), True, True, True)
        order = np.argsort(firsts)
        ranks = np.argsort(order).astype(np.int32)
        return values[order], ranks[positions.ravel()], counts[order].astype(np.int32)


def not_random(function: Any) -> Any:
    """Returns the function. MindSpore needs the mark only for its cache."""
    return function


__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "Relational",
    "Slice",
    "TypeCast",
    "Unique",
    "not_random",
]

__getattr__ = explains_missing_names(globals())
