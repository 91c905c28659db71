"""The classes of sparse tensors.

A sparse tensor checks its structure once, when it is made, and keeps a frozen copy of it. So no later write can make an
index invalid, and compiled code may keep what it derives from the structure. The values stay the caller's own tensor.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Shape, Value
from mscc.ir.tree import Sparse, is_sparse_class
from mscc.ops.operands import read
from mscc.ops.sparse.entries import (
    Entries,
    index_vector,
    one_for_each,
    require_fits,
    require_in_range,
    require_row_starts,
    stacked,
    times_dense,
)
from mscc.primitives.numerics import computable
from mscc.tensors import arithmetic
from mscc.tensors.frozen import freeze
from mscc.tensors.precision import as_operator
from mscc.tensors.promotion import is_number, operand_value, promote_types
from mscc.tensors.shapes import as_axis, as_dim, as_shape, require_equal
from mscc.tensors.tensor import Number, Tensor, as_dtype, converted, number_of_dim, wrap
from mscc.tensors.trace import current

S = TypeVar("S", bound="_SparseTensor")
M = TypeVar("M", bound="_SparseMatrix")


def _is_dense(operand: Any) -> bool:
    return isinstance(operand, Tensor | np.ndarray) and not isinstance(operand, Number)


def _as_part(given: Any, name: str) -> Tensor:
    if not _is_dense(given):
        raise TypeError(f"a sparse tensor's `{name}` is a Tensor, not {type(given).__name__}")
    return given if isinstance(given, Tensor) and not given._is_array else wrap(read(given))


def _as_sizes(shape: Any) -> Shape:
    if not isinstance(shape, tuple):
        raise TypeError(f"a sparse tensor's `shape` is a tuple, not {type(shape).__name__}")
    return as_shape(shape)


def _shown(tensor: Tensor) -> str:
    if later := current.trace.show(tensor, _shown):
        return later
    data, floats = computable(current.trace.contents(tensor)), {"float_kind": "{: .8e}".format}
    text = np.array2string(data, formatter=floats)  # type: ignore[arg-type]
    return f"Tensor(shape={list(data.shape)}, dtype={tensor.dtype}, value={chr(10) if data.ndim > 1 else ''}{text})"


class _SparseTensor(Sparse):
    __slots__ = ()
    # NumPy then leaves `array @ matrix` to the matrix.
    __array_ufunc__ = None
    # The public names of the tensors that make one, in the constructor's order.
    _FIELDS: tuple[str, ...]

    @classmethod
    def _of(cls: type[S], parts: Sequence[Any]) -> S:
        for tensor in parts[1 : len(cls._TENSORS)]:
            freeze(tensor)
        return super()._of(parts)

    @classmethod
    def _made(cls: type[S], values: Tensor, structure: Sequence[Value], shape: Shape) -> S:
        return cls._of((values, *(wrap(p.stop_gradient(each)) for each in structure), *map(number_of_dim, shape)))

    def _with_values(self: S, values: Tensor) -> S:
        """A subclass with attributes of its own could not get them here, so the result has its base."""
        kind: type[S] = next(filter(is_sparse_class, type(self).__mro__))
        return kind._of((values, *self._parts[1:]))

    def _copy(self, original: Any, kind: type[Sparse], others: Sequence[Any]) -> None:
        if not isinstance(original, kind):
            raise TypeError(f"only a {kind.__name__} can be copied here, not {type(original).__name__}")
        if any(each is not None for each in others):
            raise TypeError(f"give a {kind.__name__} to copy or the parts of one, but not both")
        self._parts = original._parts

    @property
    def _sizes(self) -> tuple[Any, ...]:
        return self._parts[len(self._TENSORS) :]

    @property
    def values(self) -> Tensor:
        """The value of each entry: the very tensor, or Parameter, that it was made with."""
        values: Tensor = self._parts[0]
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise TypeError(f"this needs a dense tensor, not a {type(self).__name__}; use its own methods, or `to_dense()`")

    def __reduce__(self) -> Any:
        return type(self), (*(getattr(self, name) for name in self._FIELDS), self._sizes)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={_shown(getattr(self, name))}" for name in self._FIELDS)
        sizes = ", ".join(map(str, self._sizes))
        return f"{type(self).__name__}(shape=[{sizes}], dtype={self.values.dtype}, {fields})"


class _SparseMatrix(_SparseTensor):
    __slots__ = ()

    def _entries(self) -> Entries:
        raise NotImplementedError

    @classmethod
    def _of_ordered(cls: type[M], entries: Entries) -> M:
        """Takes entries that are sorted by row."""
        raise NotImplementedError

    def _times_dense(self, dense: Value) -> Value:
        return self._entries().times_dense(dense)

    def _values_for(self, indices: Value, shape: Shape) -> Value:
        """The values are the user's tensor, and `set_data` or a transform may have given that another shape."""
        values = one_for_each(read(self.values), indices)
        message = ("values of shape ", values.shape, " do not fit a sparse tensor of shape ", shape)
        require_equal(values.rank + 1, len(shape), *message)
        for own, wanted in zip(values.shape[1:], shape[2:], strict=True):
            require_equal(own, wanted, *message)
        return p.reshape(values, shape=(values.shape[0], *shape[2:]))

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes of the dense tensor that it stands for."""
        return self._sizes

    @property
    def dtype(self) -> DType:
        """The type of its values."""
        return self.values.dtype

    @property
    def size(self) -> Any:
        """How many values it stores."""
        return self.values.size

    @property
    def itemsize(self) -> int:
        """The bytes in one value."""
        return self.values.itemsize

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self.shape)

    @property
    def T(self) -> COOTensor:
        """The transposed matrix, as a COOTensor, so that nothing is sorted. It shares the values."""
        entries = self._entries().transposed()
        return COOTensor._made(self.values, entries.coordinates, entries.shape)

    def to_tuple(self) -> tuple[Any, ...]:
        """The arguments of its constructor."""
        return *(getattr(self, name) for name in self._FIELDS), self.shape

    def to_dense(self) -> Tensor:
        """The dense tensor, in which entries at one place are summed."""
        return wrap(self._entries().to_dense())

    def astype(self: M, dtype: Any) -> M:
        """The same entries, with their values in another dtype."""
        return self._with_values(wrap(converted(read(self.values), as_dtype(dtype))))

    def abs(self: M) -> M:
        """The magnitude of each entry."""
        return self._with_values(abs(self.values))

    def coalesce(self: M) -> M:
        """The same tensor with its entries in row-major order, and those at one place summed."""
        return self._of_ordered(self._entries().coalesced())

    @as_operator
    def sum(self, axis: int) -> Tensor:
        """The dense sum along an axis, which stays with size 1."""
        return wrap(self._entries().summed(as_axis(axis, self.ndim)))

    @as_operator
    def mv(self, dense_vector: Any) -> Tensor:
        """The product with a dense column of shape `[n, 1]`, or with a vector."""
        product: Tensor = self @ _as_operand(dense_vector, "mv")
        return product

    @as_operator
    def mm(self, matrix: Any) -> Any:
        """The product with a dense matrix, which is dense, or with a sparse one, which is sparse."""
        return self @ (matrix if isinstance(matrix, _SparseMatrix) else _as_operand(matrix, "mm"))

    @as_operator
    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, _SparseMatrix):
            return self._of_ordered(self._entries().times_sparse(other._entries()))
        return wrap(self._times_dense(read(other))) if _is_dense(other) else NotImplemented

    @as_operator
    def __rmatmul__(self, other: Any) -> Any:
        if not _is_dense(other):
            return NotImplemented
        dense, entries = read(other), self._entries()
        message = ("shapes ", dense.shape, " and ", entries.shape, " cannot be multiplied as matrices")
        require_equal(dense.shape[-1] if dense.rank else -1, entries.shape[0], *message)
        if dense.rank == 1:
            return wrap(entries.transposed().times_dense(dense))
        return wrap(p.swap_last(entries.transposed().times_dense(p.swap_last(dense))))

    def _scaled(self, function: Callable[[Any, Any], Tensor], other: Any) -> Any:
        if not (is_number(other) or _is_dense(other)):
            return NotImplemented
        factors = other if is_number(other) else wrap(self._entries().sample(read(other)))
        return self._with_values(function(self.values, factors))

    def _plus(self, other: Any, negate: Callable[[Any], Any]) -> Any:
        if isinstance(other, _SparseMatrix):
            dtype = promote_types(self.dtype, other.dtype)
            return self._of_ordered(self._entries().plus(negate(other.astype(dtype))._entries()))
        return wrap(self._entries().added_to(read(negate(other)))) if _is_dense(other) else NotImplemented

    @as_operator
    def __mul__(self, other: Any) -> Any:
        return self._scaled(arithmetic.multiply, other)

    @as_operator
    def __truediv__(self, other: Any) -> Any:
        return self._scaled(arithmetic.divide, other)

    @as_operator
    def __add__(self, other: Any) -> Any:
        return self._plus(other, lambda x: x)

    @as_operator
    def __sub__(self, other: Any) -> Any:
        return self._plus(other, lambda x: -x)

    @as_operator
    def __rsub__(self, other: Any) -> Any:
        return (-self).__add__(other)

    def __neg__(self: M) -> M:
        return self._with_values(-self.values)

    __abs__, __radd__, __rmul__ = abs, __add__, __mul__


def _as_operand(dense: Any, name: str) -> Any:
    if not _is_dense(dense):
        raise TypeError(f"`{name}` takes a Tensor, not {type(dense).__name__}")
    return dense


def _scipy_sparse() -> Any:
    return importlib.import_module("scipy.sparse")


def _require_scipy_matrix(matrix: Any) -> None:
    if not hasattr(matrix, "tocoo"):
        raise TypeError(f"from_scipy takes one of SciPy's sparse arrays or matrices, not {type(matrix).__name__}")


class CSRTensor(_SparseMatrix):
    """A tensor in compressed sparse row form: row `i` has the entries from `indptr[i]` to `indptr[i + 1]`.

    Each entry has its column in `indices`. If `shape` has more than two axes, each value spans the others.
    """

    __slots__ = ()
    _TENSORS, _FIELDS = ("values", "indptr", "indices"), ("indptr", "indices", "values")

    def __init__(
        self, indptr: Any = None, indices: Any = None, values: Any = None, shape: Any = None, csr_tensor: Any = None
    ) -> None:
        if csr_tensor is not None:
            self._copy(csr_tensor, CSRTensor, (indptr, indices, values, shape))
            return
        starts, columns = read(_as_part(indptr, "indptr")), read(_as_part(indices, "indices"))
        values, sizes = _as_part(values, "values"), _as_sizes(shape)
        if starts.shape == columns.shape == (0,) and sizes:  # MindSpore writes a matrix without entries so.
            starts = p.zeros(starts.type.with_shape((sizes[0] + 1,)))
        self._parts = CSRTensor._made(values, (starts, columns), sizes)._parts
        self._compressed(checks_contents=True)

    def _compressed(self, *, checks_contents: bool = False) -> tuple[Value, Value, Value, Shape]:
        """Returns the values, `indptr`, the indices and the shape. A package's weights may come from any file."""
        shape = tuple(map(as_dim, self.shape))
        indptr, indices = index_vector(read(self._parts[1]), "indptr"), index_vector(read(self._parts[2]), "indices")
        values = self._values_for(indices, shape)
        require_equal(indptr.shape[0], shape[0] + 1, "`indptr` of shape ", indptr.shape, " does not fit shape ", shape)
        if checks_contents or current.trace.is_for_package:
            require_fits(shape[0], indices.dtype)
            require_row_starts(indptr, values.shape[0])
            require_in_range(indices, shape[1])
        return values, indptr, indices, shape

    def _entries(self) -> Entries:
        values, indptr, indices, shape = self._compressed()
        return Entries((p.entry_rows(indptr, indices), indices), values, shape)

    @classmethod
    def _of_ordered(cls, entries: Entries) -> Any:
        return CSRTensor._of_rows(p.row_starts(entries.coordinates[0], size=entries.shape[0]), entries)

    @staticmethod
    def _of_rows(indptr: Value, entries: Entries) -> CSRTensor:
        indices = entries.coordinates[1]
        require_fits(indices.shape[0], indices.dtype)
        return CSRTensor._made(wrap(entries.values), (p.cast(indptr, dtype=indices.dtype), indices), entries.shape)

    def _times_dense(self, dense: Value) -> Value:
        values, indptr, indices, shape = self._compressed()
        return times_dense(
            lambda factors, matrix: p.csr_product(factors, matrix, indptr, indices), values, shape, dense
        )

    @staticmethod
    def from_scipy(matrix: Any) -> CSRTensor:
        """A copy of one of SciPy's sparse arrays or matrices, in any format."""
        _require_scipy_matrix(matrix)
        rows = matrix.tocsr()
        return CSRTensor(
            Tensor(rows.indptr), Tensor(rows.indices[: rows.nnz]), Tensor(rows.data[: rows.nnz]), rows.shape
        )

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array`."""
        parts = (current.trace.contents(each).copy() for each in (self.values, self.indices, self.indptr))
        return _scipy_sparse().csr_array(tuple(parts), shape=self.shape)

    @property
    def indptr(self) -> Tensor:
        """A copy of where each row's entries start, and then of where the last row's end."""
        return Tensor(self._parts[1])

    @property
    def indices(self) -> Tensor:
        """A copy of each entry's column."""
        return Tensor(self._parts[2])

    def to_coo(self) -> COOTensor:
        """The same entries, in the same order. It shares the values."""
        if self.ndim != 2:
            raise ValueError(f"a COOTensor has rank 2, but this CSRTensor has rank {self.ndim}")
        entries = self._entries()
        return COOTensor._made(self.values, entries.coordinates, entries.shape)

    @as_operator
    def add(self, b: Any, alpha: Any, beta: Any) -> CSRTensor:
        """`alpha * self + beta * b`, coalesced. The factors are cast to the dtype of the result."""
        if not isinstance(b, CSRTensor):
            raise TypeError(f"`add` takes a CSRTensor, not {type(b).__name__}")
        dtype = promote_types(self.dtype, b.dtype)
        total: CSRTensor = self * wrap(operand_value(alpha, dtype)) + b * wrap(operand_value(beta, dtype))
        return total


class COOTensor(_SparseMatrix):
    """A matrix in coordinate form: each row of `indices` is the row and the column of one of the `values`."""

    __slots__ = ()
    _TENSORS, _FIELDS = ("values", "rows", "cols"), ("indices", "values")

    def __init__(self, indices: Any = None, values: Any = None, shape: Any = None, coo_tensor: Any = None) -> None:
        if coo_tensor is not None:
            self._copy(coo_tensor, COOTensor, (indices, values, shape))
            return
        table, values, sizes = read(_as_part(indices, "indices")), _as_part(values, "values"), _as_sizes(shape)
        if len(sizes) != 2:
            raise ValueError(f"a COOTensor has rank 2, not {len(sizes)}")
        table = p.reshape(table, shape=(0, 2)) if table.shape == (0,) else table
        coordinates = Entries.checked(table, read(values), sizes).coordinates
        self._parts = COOTensor._made(values, [p.cast(x, dtype=table.dtype) for x in coordinates], sizes)._parts

    def _entries(self) -> Entries:
        shape = tuple(map(as_dim, self.shape))
        rows, cols = (index_vector(read(each), "indices") for each in self._parts[1:3])
        entries = Entries((rows, one_for_each(cols, rows)), self._values_for(rows, shape), shape)
        if current.trace.is_for_package:  # Its weights may come from any file.
            entries.require_in_range()
        return entries

    @staticmethod
    def _of_entries(entries: Entries) -> COOTensor:
        return COOTensor._made(wrap(entries.values), entries.coordinates, entries.shape)

    @classmethod
    def _of_ordered(cls, entries: Entries) -> Any:
        return COOTensor._of_entries(entries)

    @staticmethod
    def from_scipy(matrix: Any) -> COOTensor:
        """A copy of one of SciPy's sparse arrays or matrices, in any format."""
        _require_scipy_matrix(matrix)
        entries = matrix.tocoo()
        return COOTensor(Tensor(np.stack([entries.row, entries.col], 1)), Tensor(entries.data), entries.shape)

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.coo_array`."""
        values, rows, cols = (current.trace.contents(each).copy() for each in self._parts[:3])
        return _scipy_sparse().coo_array((values, (rows, cols)), shape=self.shape)

    @property
    def indices(self) -> Tensor:
        """A copy of each entry's row and column."""
        rows, cols = map(read, self._parts[1:3])
        return wrap(stacked([rows, one_for_each(cols, rows)], 1))

    def to_csr(self) -> CSRTensor:
        """The same entries, sorted by row. Within a row they keep their order."""
        entries = self._entries()
        require_fits(entries.shape[0], entries.coordinates[0].dtype)
        return CSRTensor._of_rows(*entries.by_rows())

    @as_operator
    def add(self, other: Any, thresh: Any) -> COOTensor:
        """The coalesced sum. Where both have an entry, a sum whose magnitude is below `thresh` is left out."""
        if not isinstance(other, COOTensor):
            raise TypeError(f"`add` takes a COOTensor, not {type(other).__name__}")
        return COOTensor._of_entries(self._entries().plus(other._entries(), thresh))


class SparseTensor(COOTensor):
    """MindSpore's older name for a COOTensor."""

    __slots__ = ()

    def __init__(self, indices: Any, values: Any, shape: Any) -> None:
        super().__init__(indices, values, shape)


class RowTensor(_SparseTensor):
    """Some rows of a tensor: row `indices[i]` holds `values[i]`. It only holds them, as in MindSpore."""

    __slots__ = ()
    _TENSORS, _FIELDS = ("values", "indices"), ("indices", "values")

    def __init__(self, indices: Any = None, values: Any = None, shape: Any = None, row_tensor: Any = None) -> None:
        if row_tensor is not None:
            self._copy(row_tensor, RowTensor, (indices, values, shape))
            return
        rows, values = read(_as_part(indices, "indices")), _as_part(values, "values")
        self._parts = RowTensor._made(values, [rows], _as_sizes(shape))._parts

    @property
    def indices(self) -> Tensor:
        """A copy of the numbers of its rows."""
        return Tensor(self._parts[1])

    @property
    def dense_shape(self) -> tuple[Any, ...]:
        """The sizes of the dense tensor that it stands for."""
        return self._sizes
