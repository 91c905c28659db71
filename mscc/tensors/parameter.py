"""Parameters are the tensors that training changes in place."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Weight, dtypes
from mscc.ir.dtypes import Array
from mscc.tensors.gpu_storage import is_shared, merge_shared
from mscc.tensors.memory import Lease
from mscc.tensors.mutation import assign
from mscc.tensors.tensor import Tensor, as_dtype, to_array, value_of, wrap
from mscc.tensors.trace import current, epoch
from mscc.tensors.traits import WEIGHT

# The attributes by which optimizers and transforms tell what a Parameter is for. A copy is for the same.
_ROLES = ("_is_sparse", "_is_random_state", "_code_bits")


class Parameter(Tensor):
    """A named tensor that a Cell owns and an optimizer updates. Compiled code reads and writes it in place."""

    _is_parameter = True
    _traits = WEIGHT
    # Callbacks ask whether part of a table is on a parameter server, which mscc does not have.
    cache_enable = False
    # Whether it is a table for which MindSpore would have a sparse gradient.
    _is_sparse = False
    # `mscc.quantize` sets this: compiled code that only reads it may do so in this many bits.
    _code_bits: int | None = None
    # Counts writes, so that what was derived from it can tell when it is out of date.
    _version = 0
    # Counts the arrays that it has had. A guard on the array itself would keep it from staying on the GPU.
    _generation = 0
    # Whether some compiled function keeps something that it derived from it, such as a packed copy.
    _is_watched = False
    _lease: Callable[[], Lease | None] = staticmethod(lambda: None)
    # `mscc.common.initializer` sets this, since initializers draw from `ops`. It fills an array from one.
    _initialize: Callable[[Any, Array], None]

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise ValueError(f"a Parameter's name is a str, not {type(name).__name__}")
        super().__init__(default_input, dtypes.int32 if type(default_input) is int else None)
        self.name = name or "Parameter"
        self.requires_grad = requires_grad

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "name" and vars(self).get(name, value) != value:
            current.trace.before_change(self, name)
        object.__setattr__(self, name, value)
        if name == "_data":
            self._generation += 1
        elif name in ("name", "requires_grad", "_generation", "_code_bits"):
            epoch.count += 1

    def _changed(self) -> None:
        self._version += 1
        epoch.writes += self._is_watched
        merge_shared(self)

    @property
    def _is_on_loan(self) -> bool:
        return self._lease() is not None or is_shared(self)

    def asnumpy(self) -> Array:
        """Its contents as a NumPy array, which shares its memory. While that lives, compiled calls repack it."""
        if current.trace.is_staging:
            return super().asnumpy()
        lease = self._lease()
        if lease is None or lease.data is not self._data:
            lease = Lease(self._concrete())
            self._lease = weakref.ref(lease)
            self._changed()
        return np.asarray(lease).view(lease.data.dtype)  # The array interface cannot name bfloat16.

    @property
    def data(self) -> Parameter:
        return self

    def value(self) -> Tensor:
        """A copy of its present contents."""
        return Tensor(self)

    def set_data(self, data: Any, slice_shape: bool = False) -> Parameter:
        """Replaces its contents. A number fills it; a tensor must have its shape, unless `slice_shape`."""
        if isinstance(data, Tensor | np.ndarray) and tuple(data.shape) != self.shape:
            if not slice_shape:
                raise ValueError(f"`{self.name}` has shape {list(self.shape)}, but the new data has {list(data.shape)}")
            self._data = to_array(np.asarray(data), self.dtype)
        else:
            assign(self, data)
        return self

    def set_dtype(self, dtype: Any) -> Parameter:
        self._data = to_array(self._concrete(), as_dtype(dtype))
        return self

    def clone(self, init: Any = "same") -> Parameter:
        """A new Parameter like this one, filled by the initializer `init`."""
        clone = copy.copy(self)
        if not (isinstance(init, str) and init == "same"):
            Parameter._initialize(init, clone._concrete())
        return clone

    def __copy__(self) -> Parameter:
        data = wrap(p.stop_gradient(value_of(self))) if current.trace.is_staging else self._concrete()
        clone = Parameter(data, self.name, self.requires_grad)
        vars(clone).update({role: value for role, value in vars(self).items() if role in _ROLES})
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_lease", "_is_watched")}

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, requires_grad={self.requires_grad})"
        )

    __str__ = __repr__


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters."""

    def __new__(cls, iterable: Iterable[Parameter] = ()) -> ParameterTuple:
        items = tuple(iterable)
        for item in items:
            if not isinstance(item, Parameter):
                raise TypeError(f"a ParameterTuple holds Parameters, not {type(item).__name__}")
        return super().__new__(cls, items)

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        """New Parameters like these, each named `prefix.name`."""
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones


def trainable_among(tensors: Mapping[Weight, Tensor]) -> set[Weight]:
    return {weight for weight, tensor in tensors.items() if isinstance(tensor, Parameter) and tensor.requires_grad}
