"""A Tensor is an array when it is run eagerly, and an IR value while a function is being compiled.

`arithmetic` and `indexing` give it its operators, and `mscc.ops` its methods.
"""

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, DType, TensorType, Value, dtypes
from mscc.ir.dtypes import Array
from mscc.ir.tree import leaves, map_tree
from mscc.names import Placeholder, missing_attribute
from mscc.primitives.numerics import computable, convert
from mscc.runtime import dlpack
from mscc.tensors.float_callers import implicit_conversion_at
from mscc.tensors.gpu_storage import GpuStorage, HostData, export, is_gpu_resident, is_shared, merge_shared
from mscc.tensors.trace import InFormat, NeedsRunTime, current
from mscc.tensors.traits import PLAIN

if TYPE_CHECKING:
    from mscc.tensors.tensor_methods import TensorMethods
else:
    TensorMethods = object

T = TypeVar("T", bound="Tensor")
# What compiled code needs of a tensor's array: row-major, aligned, writable, and no subclass.
_AS_STORED: Any = ("C", "A", "W", "E")
_PYTHON_TYPES: dict[Any, DType] = {
    bool: dtypes.bool_,
    int: dtypes.int64,
    float: dtypes.float32,
    complex: dtypes.complex128,
}


def as_dtype(dtype: Any) -> DType:
    """Take an mscc dtype, a NumPy dtype, its name, or `bool`, `int` or `float`."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    if isinstance(dtype, str) and dtype == "bfloat16":
        return dtypes.bfloat16
    if isinstance(dtype, Placeholder):
        raise dtype._refusal()
    try:
        return dtypes.from_numpy(np.dtype("?!" if dtype is None else dtype))
    except TypeError:
        raise TypeError(f"{dtype!r} is not a tensor dtype; use one such as mindspore.float32") from None


def python_type_of(dtype: DType) -> type:
    return complex if dtype.is_complex else float if dtype.is_float else bool if dtype.is_bool else int


def kind_order(dtype: DType) -> int:
    """Return its place among bool, int, float and complex."""
    return 3 if dtype.is_complex else 2 if dtype.is_float else 0 if dtype.is_bool else 1


class Tensor(TensorMethods):
    """An n-dimensional array of numbers.

    `Tensor(data, dtype)` copies a number, nested lists, a tensor or any library's array; Python floats become float32.
    `Tensor(shape=[None, 3], dtype=float32)` holds no data, and describes an input whose first size may vary.
    """

    __array_priority__ = 100

    # Class-level defaults keep a compiled call's results cheap to make.
    if TYPE_CHECKING:
        _data: Array | None = None
    else:
        _data = HostData()
    _is_parameter = False
    # Whether it stands for one of NumPy's arrays or scalars.
    _is_array = False
    # Whether it is the counter of a random generator.
    _is_random_state = False
    # Whether it was computed eagerly from a loss scale, so that `check_finite` lets it overflow.
    _is_scaled = False
    # What `register_hook` was given.
    _hooks: tuple[Any, ...] = ()
    # Its copy on the GPU.
    _gpu_storage: GpuStorage | None = None
    # Whether it stands for another library's array, for one call.
    _is_borrowed = False
    # That array, if it is not contiguous and aligned. Each write to the tensor is passed on to it.
    _strided: Array | None = None
    _value: Value | None = None
    # For a staged tensor, the region in which it was made.
    _region: Any = None
    # For a placeholder, its dtype and shape.
    _declared: tuple[DType, tuple[Any, ...] | None] | None = None
    # For the result of indexing or reshaping, how a write reaches the tensor that it came from.
    _view: Any = None
    _traits = PLAIN

    def __init__(
        self,
        input_data: Any = None,
        dtype: Any = None,
        shape: Sequence[Any] | None = None,
        init: Any = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        dtype = None if dtype is None else as_dtype(dtype)
        if input_data is None:
            if dtype is None:
                raise TypeError("a Tensor needs its data, or else a dtype and a shape")
            if init is None:
                self._declared = dtype, None if shape is None else tuple(shape)
                return
            input_data = np.zeros([shape] if isinstance(shape, int) else shape or (), dtype.numpy)
            init(input_data)
        if holds_tensors(input_data):
            value = _stack_nested(input_data, dtype)
            current.trace.attach(self, p.identity(value if dtype is None else converted(value, dtype)))
        else:
            self._data = to_array(input_data, dtype)
            current.trace.adopt(self)

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        """A tensor that shares the array's memory, if that is contiguous and writable."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy takes a NumPy array, not {type(array).__name__}")
        if current.trace.is_staging:
            tensor = Tensor(array)
            if array.flags.c_contiguous and array.flags.writeable:
                current.trace.share_memory(tensor, array)
            return tensor
        tensor = Tensor.__new__(Tensor)
        tensor._data = np.require(array, dtypes.from_numpy(array.dtype).numpy, _AS_STORED).view()
        return tensor

    @staticmethod
    def from_dlpack(source: Any, *, copy: bool | None = None) -> Tensor:
        """A tensor that shares the memory of an object with `__dlpack__`, or of a DLPack capsule.

        An array that is not contiguous and aligned is copied, which `copy=False` makes an error; `copy=True` always
        copies. A tensor that shares read-only memory cannot be written.
        """
        from mscc.tensors.borrowing import from_dlpack  # That module imports this one.

        return from_dlpack(source, copy=copy)

    def to_dlpack(self) -> Any:
        """A DLPack capsule that shares its memory, for a library that does not take the tensor itself."""
        return self.__dlpack__()

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if is_gpu_resident(self) and not current.trace.is_staging:
            if dl_device is None or tuple(dl_device) != dlpack.HOST:
                on_gpu = self._stored() if copy and not is_shared(self) else export(self)
                return on_gpu.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)
            copy = dlpack.must_copy(copy, "the tensor is on the GPU")
        require_run_time(self)
        return dlpack.export(self.__array__(), stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> dlpack.Device:
        device: dlpack.Device = self._stored().__dlpack_device__() if is_gpu_resident(self) else dlpack.HOST
        return device

    def _concrete(self) -> Array:
        if (data := self._data) is not None:
            return data
        if self._declared is not None:
            raise TypeError("this tensor is a placeholder: it has a shape and a dtype, but no data")
        raise RuntimeError(
            "this tensor stood for a value while a function was being compiled, and has no data outside it; "
            "return it from that function instead"
        )

    def _stored(self) -> Any:
        """Return its array, on whichever device that is."""
        return self._gpu_storage.on_gpu if self._gpu_storage is not None and is_gpu_resident(self) else self._concrete()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Export a tensor that is on the GPU. Once this has been asked for, the tensor stays there."""
        return export(self).__cuda_array_interface__

    @property
    def __jax_array__(self) -> Any:
        """Have JAX take a tensor that is on the GPU through DLPack, so that it keeps the memory alive."""
        if not is_gpu_resident(self):
            raise AttributeError("this tensor is on the host")
        return lambda: export(self).__jax_array__()

    def _changed(self) -> None:
        """Note that its contents were written in place."""
        merge_shared(self)
        if self._strided is not None:
            np.copyto(self._strided, self._concrete())

    @property
    def _type(self) -> TensorType:
        return self._value.type if self._value is not None else TensorType.of(self._stored())

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self._declared[0] if self._declared else self._type.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """Its sizes. One that is known only at run time is a number that compiled code computes."""
        if self._declared:
            sizes = self._declared[1]
            return (-2,) if sizes is None else tuple(size if isinstance(size, int) else -1 for size in sizes)
        return self._stored().shape if self._value is None else tuple(map(number_of_dim, self._value.shape))

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self.shape) if self._declared else self._type.rank

    @property
    def size(self) -> Any:
        """How many elements it has."""
        return number_of_dim(self._type.size)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        """The bytes in all its elements."""
        return number_of_dim(self._type.size * self.itemsize)

    def asnumpy(self) -> Array:
        """Its contents as a NumPy array, which shares its memory."""
        data = current.trace.contents(self)
        if not current.trace.is_staging:
            return data.view()  # The caller may set the view's shape or its flags.
        current.trace.share_memory(self, data)
        return data

    def numpy(self) -> Array:
        """The same as `asnumpy`."""
        return self.asnumpy()

    def tolist(self) -> Any:
        """Its contents as nested lists of Python numbers."""
        return current.trace.contents(self).tolist()

    def item(self, *index: Any) -> Any:
        """Its one element, or the element at `index`, as a Python number."""
        if index:
            at = index if len(index) > 1 else index[0]
            return (self if isinstance(at, tuple) else _flat(self))[at].item()
        try:
            return self._only_element()
        except NeedsRunTime:
            return as_number(only_element(value_of(self)))

    def _only_element(self) -> Any:
        data = current.trace.contents(self)
        if data.size != 1:
            raise ValueError(_not_one_element(data.shape))
        return data.item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self.asnumpy()
        current.trace.note_numpy_call(np.asarray, self, array)
        return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Give NumPy's functions an array. They would otherwise call methods that take other arguments here."""
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(self, function.__name__)
        arrays, options = map_tree(lambda each: each.asnumpy() if isinstance(each, Tensor) else each, (args, kwargs))
        result = getattr(function, "_implementation", function)(*arrays, **options)
        current.trace.note_numpy_call(function, (args, kwargs), result)
        return result

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool | None = None) -> Any:
        """NumPy calls this with the result of a ufunc."""
        if context is not None:
            current.trace.note_numpy_call(context[0], context[1], array)
        return array[()] if array.ndim == 0 and return_scalar is not False else array

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        if current.trace.is_taping and (cause := implicit_conversion_at(sys._getframe(1))):
            current.trace.note_conversion(cause, self)
        return float(self._only_element())

    def __complex__(self) -> complex:
        if current.trace.is_taping and (cause := implicit_conversion_at(sys._getframe(1))):
            current.trace.note_conversion(cause, self)
        return complex(self._only_element())

    def __index__(self) -> int:
        if self.dtype.is_inexact or self._type.size != 1:
            raise TypeError(f"only an integer tensor with one element can serve as an index, not {self._type}")
        return int(self._only_element())

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor of rank 0 has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __str__(self) -> str:
        return repr(self) if self._declared else current.trace.show(self, str) or str(current.trace.contents(self))

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return current.trace.show(self, InFormat(spec)) or format(self._only_element(), spec)

    def __repr__(self) -> str:
        head = f"Tensor(shape={list(self.shape if self._declared else self._type.shape)}, dtype={self.dtype}"
        if self._declared or (self._data is None and not current.trace.is_staging):
            return f"{head}, value= <unknown>)"
        if shown := current.trace.show(self, repr):
            return shown
        data = current.trace.contents(self)
        floats: Any = {"float_kind": "{: .8e}".format, "complex_kind": "{:g}".format}
        if data.ndim:
            text = np.array2string(computable(data), separator=", ", formatter=floats)
        else:
            text = f"{data.item():g}" if self.dtype.is_inexact else str(data)
        return f"{head}, value={chr(10) if data.ndim > 1 else ' '}{text})"

    def __copy__(self) -> Tensor:
        return Tensor(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self if self._declared else self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_data": self._data}
        left_out = "_view", "_traits", "_value", "_region", "_gpu_storage", "_exported", "_is_borrowed", "_strided"
        return {name: value for name, value in state.items() if name not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if (data := state.get("_data")) is not None:  # A pickle's buffers may be read-only, or lie at any address.
            vars(self)["_data"] = np.require(data, dtypes.from_numpy(data.dtype).numpy, _AS_STORED)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            # Only a tensor that came out of a pickle can be met before `mscc.ops` has added the methods.
            importlib.import_module("mscc.ops")
        if hasattr(type(self), name):
            return object.__getattribute__(self, name)  # Either such a method, or a property that fails again.
        raise missing_attribute(self, name)

    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Tensor: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __neg__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def __abs__(self) -> Tensor: ...
        def __add__(self, other: Any) -> Tensor: ...
        def __eq__(self, other: Any) -> Any: ...
        def __ne__(self, other: Any) -> Any: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __add__
        __floordiv__ = __mod__ = __matmul__ = __and__ = __or__ = __xor__ = __lt__ = __le__ = __gt__ = __ge__ = __add__


class Number(Tensor):
    """This is a Python number that is known only at run time: a loop's index, a size, a counter.

    It is held as bool, int64, float64 or complex128, promotes as a Python number does, and returns to Python as one.
    """

    # How many bits an int may need. Arithmetic that is far from overflow goes unchecked.
    _bits = 63

    @property
    def python_type(self) -> type:
        return python_type_of(self.dtype)

    def __hash__(self) -> int:
        return hash(self._only_element())

    def __copy__(self) -> Number:
        return self


def _flat(tensor: Tensor) -> Tensor:
    value = value_of(tensor)
    return wrap(p.reshape(value, shape=(value.type.size,)))


def _not_one_element(shape: Sequence[Any]) -> str:
    return (
        f"a tensor of shape {list(shape)} is not one number or one truth value; reduce it first, as with any() or all()"
    )


def only_element(value: Value) -> Value:
    """Return a tensor with one element, at rank 0."""
    size = value.type.size
    if isinstance(size, int) and size != 1:
        raise ValueError(_not_one_element(value.shape))
    if size != 1:
        p.require(
            p.equal(p.dim_value(size), p.dim_value(1)), ValueError, "a tensor of ", size, " elements is not one number"
        )
    return p.reshape(value, shape=())


def require_run_time(shared: Any) -> None:
    """Leave an exchange through DLPack to a callback, since no guard sees what the other library writes."""
    if current.trace.is_staging:
        raise NeedsRunTime(f"a {type(shared).__name__} can be exchanged through DLPack only at run time")


def to_array(data: Any, dtype: DType | None = None) -> Array:
    """Return a new contiguous array. An array keeps its dtype, and Python's floats become float32."""
    if dlpack.is_producer(data) and not isinstance(data, Tensor):
        require_run_time(data)
        contents, is_bfloat16 = dlpack.read(data, "the array")
        data = contents.view(dtypes.bfloat16.numpy) if is_bfloat16 else contents
    try:
        array = np.array(data, order="C")
    except ValueError as error:
        raise TypeError(f"cannot make a tensor of this {type(data).__name__}: {error}") from None
    if array.dtype.kind not in "biufc" and not dtypes.is_bfloat16(array.dtype):
        raise TypeError(f"cannot make a tensor of a {type(data).__name__} that holds {array.dtype} values")
    if dtype is None:
        from_python = array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic)
        dtype = dtypes.float32 if from_python else dtypes.from_numpy(array.dtype)
    if array.dtype.kind == "c" and not (dtype.is_complex or dtype.is_bool):
        array = array.real.copy()
    with np.errstate(all="ignore"):
        return array if array.dtype == dtype.numpy else np.asarray(convert(array, dtype.numpy))


def converted(value: Value, dtype: DType) -> Value:
    """Cast at the user's request, which alone may drop an imaginary part."""
    is_dropped = value.dtype.is_complex and not (dtype.is_complex or dtype.is_bool)
    return p.cast(p.real_part(value) if is_dropped else value, dtype=dtype)


def holds_tensors(data: Any) -> bool:
    return isinstance(data, Tensor) or (isinstance(data, list | tuple) and any(map(holds_tensors, data)))


def _stack_nested(data: Any, dtype: DType | None) -> Value:
    if isinstance(data, Tensor):
        value = value_of(data)
        return (
            p.cast(value, dtype=dtype or dtypes.float32) if isinstance(data, Number) and data.dtype.is_float else value
        )
    if not holds_tensors(data):
        return value_of(Tensor(data, dtype))
    items = [_stack_nested(item, dtype) for item in data]
    if dtype is None and not any(isinstance(item, Tensor) and not item._is_array for item in leaves(data)):
        items = [p.cast(item, dtype=dtypes.float32) if item.dtype is dtypes.float64 else item for item in items]
    dtype = dtype or max((item.dtype for item in items), key=lambda each: (kind_order(each), each.itemsize))
    return p.concat(*(p.reshape(converted(item, dtype), shape=(1, *item.shape)) for item in items), axis=0)


def value_of(tensor: Tensor) -> Value:
    """Return the IR value that primitives take for this tensor."""
    return current.trace.read(tensor)


def wrap(value: Value) -> Tensor:
    """Return a new tensor for what a primitive gave."""
    tensor = Tensor.__new__(Tensor)
    current.trace.attach(tensor, value)
    return tensor


def as_tensor(data: Any) -> Tensor:
    """Return `data` itself if it is a tensor, and otherwise `Tensor(data)`."""
    return data if isinstance(data, Tensor) and not isinstance(data, Number) else Tensor(data)


def as_number(value: Value, *, bits: int = 63, keeps_gradient: bool = False) -> Any:
    """Return a value of rank 0 as a Python number: a real one if it is known, and otherwise a `Number`.

    A tensor's gradient ends at a Python float. That of a NumPy scalar, which is one, goes on with `keeps_gradient`.
    """
    if value.data is not None:
        return value.data.item()
    if value.dtype is dtypes.uint64:
        fits = p.less(value, p.scalar(2**63, value.dtype))
        p.require(fits, OverflowError, "an int that is known only at run time must fit int64, but this is ", value)
    number = Number.__new__(Number)
    number._bits = min(bits, 1 if value.dtype.is_bool else 8 * value.dtype.itemsize)
    held = (dtypes.bool_, dtypes.int64, dtypes.float64, dtypes.complex128)[kind_order(value.dtype)]
    if value.dtype.is_inexact and not keeps_gradient:
        value = p.stop_gradient(value)
    current.trace.attach(number, p.cast(value, dtype=held))
    return number


def number_of_dim(dim: Dim) -> Any:
    return dim if isinstance(dim, int) else as_number(p.dim_value(dim), bits=31)


def add_method(name: str, function: Callable[..., Any] | property) -> None:
    setattr(Tensor, name, function)
