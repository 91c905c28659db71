"""This module tells which parts of a call's arguments are inputs, and which are constants that must stay the same."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, TensorType, Value
from mscc.ir.dims import ANY_INTEGER, Range
from mscc.ir.dtypes import Array
from mscc.ir.tree import Sparse, VariableList, VariableTuple, children, is_sparse, rebuild
from mscc.staging.objects.patterns import Dynamic, Kind, number_type
from mscc.staging.objects.stand_ins import Rows, same_constant
from mscc.staging.state.hints import NumpyMode
from mscc.staging.state.records import Capture
from mscc.staging.state.stage import Stage
from mscc.tensors.borrowing import Borrower
from mscc.tensors.ndarrays import StagedArray, StagedScalar, is_numeric_array, tensor_over
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, as_number, value_of, wrap


@dataclass(frozen=True, eq=False)
class Symbol:
    """A size in a placeholder's shape that may vary within these limits. If `unique`, all its uses are equal."""

    max: int = 0
    min: int = 1
    divisor: int = 1
    remainder: int = 0
    unique: bool = False
    name: str = field(default="", kw_only=True)
    # This is the size to tune for. It limits nothing.
    likely: int = field(default=0, kw_only=True)

    def allows(self, size: int) -> bool:
        return self.min <= size <= (self.max or size) and size % self.divisor == self.remainder


class _MutableInt(int):
    pass


class _MutableFloat(float):
    pass


class _MutableBool(int):
    def __repr__(self) -> str:
        return repr(bool(self))


_MUTABLE: dict[type, type] = {int: _MutableInt, float: _MutableFloat, bool: _MutableBool}
HELD_AS: dict[type, Any] = {_MutableInt: np.int64, _MutableFloat: np.float64, _MutableBool: np.bool_}
_VARIABLE: dict[type, type] = {tuple: VariableTuple, list: VariableList}
_PLAIN: dict[type, type] = {marked: plain for plain, marked in (_MUTABLE | _VARIABLE).items()}


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """Marks the numbers in an argument as inputs, so that other values need no new compile.

    With `dynamic_len`, neither does another length of a tuple or a list whose items have one dtype and shape.
    """
    if isinstance(input_data, Tensor | Sparse) or type(input_data) in HELD_AS:
        return input_data
    if isinstance(input_data, tuple | list | dict):
        marked = rebuild(input_data, map(mutable, children(input_data)))
        return _VARIABLE[type(marked)](marked) if dynamic_len and type(marked) in _VARIABLE else marked
    if type(input_data) not in _MUTABLE:
        raise TypeError(
            f"mutable takes numbers and tensors, and tuples, lists and dicts of them, not {type(input_data).__name__}"
        )
    return _MUTABLE[type(input_data)](input_data)


@dataclass
class TensorInput:
    kind: type
    type: TensorType
    # Limits on its run-time sizes, by axis.
    limits: dict[int, Symbol]
    # The earlier input that is the same tensor.
    same_as: int | None = None
    # Its gradient hooks, which are compiled in.
    hooks: tuple[Any, ...] = ()


@dataclass
class NumberInput:
    kind: type


@dataclass
class Constant:
    value: Any


@dataclass
class Container:
    kind: type
    keys: tuple[Any, ...] | None
    items: list[Any]


@dataclass
class StackedInput:
    """This is a sequence of any length but zero. The program takes its items as the rows of one tensor."""

    kind: type
    item: Dynamic
    rows: TensorInput


@dataclass
class SparseInput:
    kind: type[Sparse]
    # One for each of its parts. A size that may vary is a NumberInput.
    items: list[Any]


Spec = TensorInput | NumberInput | Constant | Container | StackedInput | SparseInput


@dataclass
class Matched:
    """This is what one call's arguments hold, in the order of the specs."""

    inputs: list[Any] = field(default_factory=list)
    # The lists, dicts and arrays, which the function may change.
    containers: list[Any] = field(default_factory=list)
    sizes: dict[Dim, int] = field(default_factory=dict)
    borrow: Borrower = field(default_factory=Borrower)
    # Other libraries' arrays, by the position of the input that stands for each.
    lent: dict[int, Any] = field(default_factory=dict)
    # NumPy's arrays, by the position of the input that stands for each.
    ndarrays: dict[int, Array] = field(default_factory=dict)

    def arrays(self) -> list[Array]:
        arrays = [
            each._concrete() if isinstance(each, Tensor) else np.array(each, HELD_AS[type(each)])
            for each in self.inputs
        ]
        for position in self.ndarrays:
            arrays[position] = np.require(arrays[position], requirements=("C", "A"))
        return arrays


def _has_type(thing: Any, kind: type) -> bool:
    return type(thing) is kind


def _match_array(spec: TensorInput, array: Array, found: Matched) -> bool:
    if spec.same_as is not None:
        return array is found.ndarrays.get(spec.same_as)
    found.ndarrays[len(found.inputs)] = array
    return match(replace(spec, kind=Tensor), tensor_over(array), found)


def _item_pattern(item: Any) -> Dynamic | None:
    """Return the pattern of a plain tensor or a number."""
    if type(item) is Tensor:
        return None if item._hooks or item._declared else Dynamic(Kind.TENSOR, item.dtype, item.shape)
    if (kind := _PLAIN.get(type(item), type(item))) in _MUTABLE and (dtype := number_type(kind(item))):
        return Dynamic(Kind.NUMBER, dtype, is_wide=True)
    return None


def _common_pattern(items: Sequence[Any]) -> Dynamic | None:
    first = _item_pattern(items[0]) if items else None
    return first if all(_item_pattern(item) == first for item in items) else None


def _match_stacked(spec: StackedInput, items: Sequence[Any], found: Matched) -> bool:
    if _common_pattern(items) != spec.item:
        return False
    if isinstance(items, list):
        found.containers.append(items)
    if spec.item.kind is Kind.NUMBER:
        return match(spec.rows, Tensor(np.array(items, spec.item.dtype.numpy)), found)
    rows = (p.reshape(value_of(item), shape=(1, *item.shape)) for item in items)
    return match(spec.rows, wrap(p.concat(*rows, axis=0)), found)


def match(spec: Spec, argument: Any, found: Matched) -> bool:
    if isinstance(spec, Constant):
        if isinstance(argument, np.ndarray):
            found.containers.append(argument)
        return same_constant(spec.value, argument)
    if isinstance(spec, TensorInput) and spec.kind is np.ndarray:
        return type(argument) is np.ndarray and _match_array(spec, argument, found)
    if isinstance(spec, TensorInput) and (tensor := found.borrow(argument)) is not argument:
        found.lent.setdefault(len(found.inputs) if spec.same_as is None else spec.same_as, argument)
        argument = tensor
    if not _has_type(argument, spec.kind):
        return False
    if isinstance(spec, StackedInput):
        return _match_stacked(spec, argument, found)
    if isinstance(spec, SparseInput):
        return len(argument._parts) == len(spec.items) and all(
            match(item, mutable(part) if isinstance(item, NumberInput) else part, found)
            for item, part in zip(spec.items, argument._parts, strict=True)
        )
    if isinstance(spec, Container):
        if len(argument) != len(spec.items) or (
            spec.keys is not None and not same_constant(spec.keys, tuple(argument))
        ):
            return False
        if not isinstance(argument, tuple):
            found.containers.append(argument)
        return all(match(item, each, found) for item, each in zip(spec.items, children(argument), strict=True))
    if isinstance(spec, TensorInput):
        if spec.same_as is not None:
            return argument is found.inputs[spec.same_as]
        if [hook.func for hook in argument._hooks] != [hook.func for hook in spec.hooks]:
            return False
        data = argument._stored()
        if data.dtype != spec.type.dtype.numpy or data.ndim != spec.type.rank:
            return False
        for axis, (wanted, size) in enumerate(zip(spec.type.shape, data.shape, strict=True)):
            if size != (wanted if isinstance(wanted, int) else found.sizes.setdefault(wanted, size)):
                return False
            if axis in spec.limits and not spec.limits[axis].allows(size):
                return False
    found.inputs.append(argument)
    return True


class StagedArguments:
    """This replaces the inputs among a call's arguments with staged values, and notes what later calls must match."""

    def __init__(self, stage: Stage, *, as_arrays: bool = False) -> None:
        """With `as_arrays`, each tensor stands for one of NumPy's arrays, or at rank 0 for a scalar."""
        takes_arrays = stage.arrays.are_staged and stage.hints.numpy_mode is NumpyMode.COMPILED
        self._takes_arrays, self._as_arrays = takes_arrays, takes_arrays and as_arrays
        # By the id of each ndarray, its position among those and the tensor that stands for it.
        self._arrays: dict[int, tuple[int, Tensor]] = {}
        self._stage, self._borrow = stage, Borrower()
        self.dims: dict[Any, Value] = {}
        self._sizes: dict[Any, int] = {}
        self.params: list[Value] = []
        self.tensors: dict[int, Capture] = {}
        self.containers = stage.inputs.containers

    def stage(self, argument: Any, name: str, declared: Any = None) -> tuple[Any, Spec]:
        """Stage one argument. `declared` is a placeholder for it, or a tuple of them, or None."""
        stage, argument = self._stage, self._borrow(argument)
        if isinstance(argument, Tensor) and not isinstance(argument, Parameter):
            return self._tensor(argument, name, declared)
        if type(argument) in HELD_AS:
            self.params.append(Value(TensorType.of(np.array(argument, HELD_AS[type(argument)])), name))
            stage.inputs.values.add(self.params[-1])
            return as_number(self.params[-1]), NumberInput(type(argument))
        if isinstance(argument, VariableTuple | VariableList) and declared is None and not stage.hints.fixes_mutables:
            if (item := _common_pattern(argument)) is not None:
                return self._stacked(argument, name, item)
        if isinstance(argument, tuple) or type(argument) in (list, dict, VariableList):
            return self._container(argument, name, declared)
        if is_sparse(argument):
            return self._sparse(argument, name, declared)
        if self._takes_arrays and is_numeric_array(argument):
            position, tensor = self._arrays.setdefault(id(argument), (len(self._arrays), tensor_over(argument)))
            if position not in stage.hints.constant_arguments:
                array, spec = self._tensor(tensor, name, declared)
                array.__class__, spec.kind = StagedArray, np.ndarray
                stage.arrays.arguments[stage.read(array)], stage.arrays.were_used = position, True
                return array, spec
        stage.guards.track(argument, name, pin=True)
        if isinstance(argument, np.ndarray):
            self.containers.append(stage.allocated(argument.copy()))
            return self.containers[-1], Constant(argument.copy())
        return argument, Constant(argument)

    def _stacked(self, argument: Any, name: str, item: Dynamic) -> tuple[Any, Spec]:
        self._stage.inputs.opens_mutables = True
        stacked, spec = self._tensor(Tensor(shape=[None, *item.shape], dtype=item.dtype), name, None)
        rows = Rows(item, spec.type.shape[0], [self._stage.read(stacked)], None)
        if isinstance(argument, list):
            self.containers.append(self._stage.allocated([rows]))
        return self.containers[-1] if isinstance(argument, list) else (rows,), StackedInput(type(argument), item, spec)

    def _sparse(self, argument: Sparse, name: str, declared: Any) -> tuple[Any, Spec]:
        """`declared` may be one whose parts are placeholders, with a Symbol for each size that varies."""
        is_declared = type(declared) is type(argument) and len(declared._parts) == len(argument._parts)
        wanted = declared._parts if is_declared else (None,) * len(argument._parts)
        labels = itertools.chain(argument._TENSORS, itertools.repeat("size"))
        staged = [
            self.stage(mutable(part) if isinstance(own, Symbol) else part, f"{name}_{label}", own)
            for part, own, label in zip(argument._parts, wanted, labels, strict=False)
        ]
        return argument._of([part for part, _ in staged]), SparseInput(type(argument), [spec for _, spec in staged])

    def _container(self, argument: Any, name: str, declared: Any) -> tuple[Any, Spec]:
        kind = _PLAIN.get(type(argument), type(argument))
        copy: Any = [] if isinstance(argument, tuple) else self._stage.allocated(kind())
        if not isinstance(argument, tuple):
            self.containers.append(copy)
        keys = tuple(argument) if isinstance(argument, dict) else None
        specs = []
        for key in keys or range(len(argument)):
            inner = (
                declared[key] if isinstance(declared, tuple | list | dict) and len(declared) == len(argument) else None
            )
            item, spec = self.stage(argument[key], f"{name}_{key}", inner)
            if keys is None:
                copy.append(item)
            else:
                copy[key] = item
            specs.append(spec)
        if isinstance(argument, tuple):
            copy = tuple.__new__(kind, copy)
        return copy, Container(type(argument), keys, specs)

    def _tensor(self, tensor: Tensor, name: str, declared: Any) -> tuple[Tensor, TensorInput]:
        stage = self._stage
        if tensor._declared is None and id(tensor) in stage.inputs.arguments:
            capture = stage.inputs.arguments[id(tensor)]
            return capture.proxy, TensorInput(type(tensor), capture.param.type, {}, self.params.index(capture.param))
        declared = tensor if tensor._declared else declared
        shape, limits = self._shape(tensor, name, declared) if isinstance(declared, Tensor) else (tensor.shape, {})
        capture = stage.inputs.arguments[id(tensor)] = self.tensors[len(self.params)] = stage.capture(
            tensor, name, TensorType(tensor.dtype, shape)
        )
        capture.proxy.__class__ = type(tensor)
        if self._as_arrays:
            capture.proxy.__class__, stage.arrays.were_used = StagedArray if shape else StagedScalar, True
        self.params.append(capture.param)
        capture.proxy._hooks = tensor._hooks
        return capture.proxy, TensorInput(type(tensor), capture.param.type, limits, hooks=tensor._hooks)

    def _shape(self, tensor: Tensor, name: str, declared: Tensor) -> tuple[tuple[Dim, ...], dict[int, Symbol]]:
        sizes = declared._declared[1] if declared._declared else declared.shape
        if sizes is None and tensor is declared:
            raise ValueError(f"the rank of `{name}` must be known to compile ahead of time")
        sizes = (None,) * tensor.ndim if sizes is None else sizes
        wanted_type, own_type = (f"{each.dtype.name}{list(each.shape)}" for each in (declared, tensor))
        mismatch = f"`{name}` was declared as {wanted_type}, but is {own_type}"
        if declared.dtype is not tensor.dtype:
            raise TypeError(mismatch)
        if len(sizes) != tensor.ndim:
            raise ValueError(mismatch)
        shape: list[Dim] = []
        limits = {}
        for axis, (wanted, size) in enumerate(zip(sizes, tensor.shape, strict=True)):
            if isinstance(wanted, int) and wanted >= 0:
                if wanted != size:
                    raise ValueError(mismatch)
                shape.append(wanted)
                continue
            symbol = wanted if isinstance(wanted, Symbol) else None
            key = symbol if symbol and symbol.unique else (len(self.params), axis)
            if key not in self.dims:
                self.dims[key] = Value(p.INDEX, (symbol and symbol.name) or f"{name}_size{axis}")
                self._stage.inputs.values.add(self.dims[key])
                _set_range(self.dims[key], symbol or Symbol(min=0), is_checked=tensor is not declared)
            shape.append(self.dims[key].dim)
            if tensor is not declared:
                earlier = self._sizes.setdefault(key, size)
                if symbol and not (symbol.allows(size) and earlier == size):
                    raise ValueError(f"axis {axis} of `{name}` has size {size}, which does not fit {symbol}")
                limits.update({axis: symbol} if symbol else {})
        return tuple(shape), limits


def _set_range(size: Value, symbol: Symbol, *, is_checked: bool) -> None:
    """Tell the passes what a size can be. Where no caller checks that, as in a package, the program does."""
    divisor = math.gcd(symbol.divisor, symbol.remainder)
    if not is_checked and symbol.max:
        fits = p.less_equal(size, p.dim_value(symbol.max))
        p.require(fits, ValueError, f"`{size.name}` is ", size.dim, f", but may be {symbol.max} at most")
    if not is_checked and symbol.divisor != 1:
        fits = p.equal(p.remainder(size, p.dim_value(symbol.divisor)), p.dim_value(symbol.remainder))
        wanted = f"leave {symbol.remainder} when divided by {symbol.divisor}"
        p.require(fits, ValueError, f"`{size.name}` is ", size.dim, f", but must {wanted}")
    least = max(symbol.min, 0) if is_checked else 0
    size.range = Range(least, symbol.max or ANY_INTEGER.most, divisor, symbol.likely or None)


def signature_of(function: Any) -> inspect.Signature:
    """Returns what a function or a Cell takes. A Cell whose arguments depend on its data has a `__signature__`."""
    return inspect.signature(
        function if hasattr(function, "__signature__") else getattr(function, "construct", function)
    )


def parameter_names(function: Callable[..., Any]) -> Iterator[str]:
    """Yield a name for each positional argument, without end."""
    try:
        parameters: Sequence[inspect.Parameter] = list(signature_of(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    yield from (each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD))
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "arg")
    yield from (f"{rest}{position}" for position in range(2**31))
