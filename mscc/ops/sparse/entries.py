"""The algorithms on sparse tensors, which all work on a list of entries with valid coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, DType, Shape, TensorType, Value
from mscc.ir import product as size_of
from mscc.ir.dtypes import bool_, int16, int32, int64
from mscc.ir.ranges import range_of
from mscc.ops.arrays.scattering import scattered
from mscc.ops.operands import read
from mscc.primitives.term import Term
from mscc.tensors.indexing import true_indices
from mscc.tensors.promotion import promote_types
from mscc.tensors.shapes import broadcast_to, require_equal
from mscc.tensors.tensor import wrap

_MAX_INT32 = 2**31 - 1
# It takes the real values of one sparse matrix, and a dense matrix of their dtype.
Product = Callable[[Value, Value], Value]


def wide(indices: Value) -> Value:
    return p.cast(indices, dtype=int64)


def index_vector(indices: Value, name: str, rank: int = 1) -> Value:
    """Returns indices as int32 or int64, which the products read."""
    if indices.dtype not in (int16, int32, int64):
        raise TypeError(f"`{name}` holds int16, int32 or int64, not {indices.dtype.name}")
    if indices.rank != rank:
        raise ValueError(f"`{name}` has rank {rank}, not {indices.rank}")
    return p.cast(indices, dtype=promote_types(indices.dtype, int32))


def require_fits(size: Dim, dtype: DType) -> None:
    """Raises unless indices of this dtype can count up to `size`."""
    if dtype is not int64 and range_of(size).most > _MAX_INT32:
        fits = p.less_equal(p.dim_value(size), p.dim_value(_MAX_INT32))
        p.require(fits, ValueError, "int32 indices cannot count to ", size, "; give the sparse tensor int64 indices")


def require_in_range(indices: Value, size: Dim) -> None:
    """Only two numbers are tested here. The reductions that give them can leave a loop, or be kept between calls."""
    least, most = (wide(extreme(indices, axes=(0,))) for extreme in (p.reduce_min, p.reduce_max))
    is_negative = p.less(least, p.dim_value(0))
    fits = p.logical_and(p.logical_not(is_negative), p.less(most, p.dim_value(size)))
    culprit = p.select(is_negative, least, most)
    p.require(fits, IndexError, "a sparse tensor's index ", culprit, " is out of range for an axis of size ", size)


def require_row_starts(indptr: Value, count: Dim) -> None:
    """Likewise raises unless `indptr` goes from 0 to `count`, and never falls."""
    one = indptr.type.with_shape((1,))
    before = p.concat(p.zeros(one), indptr, axis=0)
    after = p.concat(indptr, p.full(one, 2 ** (8 * indptr.dtype.itemsize - 1) - 1), axis=0)
    least, most = (wide(extreme(indptr, axes=(0,))) for extreme in (p.reduce_min, p.reduce_max))
    spans = p.logical_and(p.equal(least, p.dim_value(0)), p.equal(most, p.dim_value(count)))
    fits = p.logical_and(spans, p.reduce_all(p.less_equal(before, after), axes=(0,)))
    p.require(fits, ValueError, "`indptr` must rise from 0 to the number of values, ", count, ", and never fall")


def one_for_each(values: Value, indices: Value) -> Value:
    """Returns the values with their length written as that of the indices, on which nothing then waits for a check."""
    message = ("indices of shape ", indices.shape, " do not fit values of shape ", values.shape)
    require_equal(bool(values.rank), True, *message)
    require_equal(indices.shape[0], values.shape[0], *message)
    return p.reshape(values, shape=(indices.shape[0], *values.shape[1:]))


def stacked(vectors: Sequence[Value], axis: int) -> Value:
    shape = (*vectors[0].shape[:axis], 1, *vectors[0].shape[axis:])
    return p.concat(*(p.reshape(each, shape=shape) for each in vectors), axis=axis)


def require_same_shape(first: Shape, second: Shape) -> None:
    for one, other in [(len(first), len(second)), *zip(first, second, strict=False)]:
        require_equal(one, other, "the shapes ", first, " and ", second, " should be equal")


def times_dense(product: Product, values: Value, shape: Shape, dense: Value) -> Value:
    """Applies a sparse matrix with these values and this shape as `@` does."""
    message = ("shapes ", shape, " and ", dense.shape, " cannot be multiplied as matrices")
    require_equal(len(shape) == 2 and dense.rank > 0, True, *message)
    axis, dtype = max(dense.rank - 2, 0), promote_types(values.dtype, dense.dtype)
    require_equal(shape[1], dense.shape[axis], *message)
    values, dense = (p.cast(x, dtype=dtype if x.dtype.is_complex else dtype.real) for x in (values, dense))
    return p.move_axis(_applied(product, values, shape[0], p.move_axis(dense, axis, 0)), 0, axis)


def _applied(product: Product, values: Value, rows: Dim, dense: Value) -> Value:
    """All axes of `dense` but the first become columns of one real matrix, and so do the parts of complex numbers."""
    if values.dtype.is_complex:
        real, imaginary = (_applied(product, part(values), rows, dense) for part in (p.real_part, p.imaginary_part))
        if not dense.dtype.is_complex:
            return p.make_complex(real, imaginary)
        return p.add(real, p.make_complex(p.negative(p.imaginary_part(imaginary)), p.real_part(imaginary)))
    if dense.dtype.is_complex:
        return p.as_complex(_applied(product, values, rows, p.as_real(dense)))
    matrix = p.reshape(dense, shape=(dense.shape[0], size_of(dense.shape[1:])))
    return p.reshape(product(values, matrix), shape=(rows, *dense.shape[1:]))


def _added(totals: Value, values: Value, positions: Sequence[Value]) -> Value:
    if values.dtype is bool_:
        return p.cast(_added(wide(totals), wide(values), positions), dtype=bool_)
    return p.scatter(totals, values, *positions, accumulate=True)


@dataclass(frozen=True)
class Entries:
    """Each entry has a coordinate for each leading axis of `shape`, and a value that spans the other axes."""

    coordinates: tuple[Value, ...]
    values: Value
    shape: Shape

    @staticmethod
    def checked(indices: Value, values: Value, shape: Shape) -> Entries:
        """Takes a row of `indices` for each of the `values`."""
        table = index_vector(indices, "indices", 2)
        values = one_for_each(values, table)
        message = ("indices of shape ", table.shape, " and values of shape ", values.shape, " do not fit shape ", shape)
        require_equal(values.rank == 1 and bool(shape), True, *message)
        require_equal(table.shape[1], len(shape), *message)
        table = p.reshape(table, shape=(*values.shape, len(shape)))
        columns = [p.reshape(p.slice_axis(table, 1, axis, 1), shape=values.shape) for axis in range(len(shape))]
        entries = Entries(tuple(columns), values, shape)
        entries.require_in_range()
        return entries

    @staticmethod
    def of_dense(dense: Value) -> Entries:
        if dense.rank != 2:
            raise ValueError(f"only a matrix can be made sparse, not a tensor of rank {dense.rank}")
        positions = true_indices(p.cast(dense, dtype=bool_))
        for size in dense.shape:
            require_fits(size, int32)
        return Entries(tuple(p.cast(each, dtype=int32) for each in positions), p.gather(dense, *positions), dense.shape)

    @staticmethod
    def joined(parts: Sequence[Entries], shape: Shape) -> Entries:
        """Lists the entries of all the parts, one after another."""

        def concatenated(vectors: Sequence[Value]) -> Value:
            dtype, rest = reduce(promote_types, (each.dtype for each in vectors)), vectors[0].shape[1:]
            return p.concat(*(p.reshape(p.cast(x, dtype=dtype), shape=(x.shape[0], *rest)) for x in vectors), axis=0)

        coordinates = map(concatenated, zip(*(part.coordinates for part in parts), strict=True))
        return Entries(tuple(coordinates), concatenated([part.values for part in parts]), shape)

    @property
    def positions(self) -> list[Value]:
        return list(map(wide, self.coordinates))

    def require_in_range(self) -> None:
        for coordinate, size in zip(self.coordinates, self.shape, strict=False):
            require_in_range(coordinate, size)

    def astype(self, dtype: DType) -> Entries:
        return replace(self, values=p.cast(self.values, dtype=dtype))

    def transposed(self) -> Entries:
        if len(self.shape) != 2:
            raise ValueError(f"only a matrix can be transposed, not a sparse tensor of rank {len(self.shape)}")
        return Entries(self.coordinates[::-1], self.values, self.shape[::-1])

    def adjoint(self) -> Entries:
        return replace(self.transposed(), values=p.conjugate(self.values))

    def moved(self, axis: int, offset: Dim) -> Entries:
        """Returns the entries with `offset` added to one coordinate."""
        old = self.coordinates[axis]
        new = p.add(old, p.broadcast_to(p.cast(p.dim_value(offset), dtype=old.dtype), old.shape))
        return replace(self, coordinates=(*self.coordinates[:axis], new, *self.coordinates[axis + 1 :]))

    def taken(self, chosen: Value) -> Entries:
        coordinates = tuple(p.gather(each, chosen) for each in self.coordinates)
        return Entries(coordinates, p.gather(self.values, chosen), self.shape)

    def where(self, mask: Value) -> Entries:
        return self.taken(true_indices(mask)[0])

    def order(self) -> Value:
        """Returns the positions that put the entries in row-major order. Each sort is stable."""
        order = p.sort_order(self.coordinates[-1])
        for coordinate in reversed(self.coordinates[:-1]):
            order = p.gather(order, p.sort_order(p.gather(coordinate, order)))
        return order

    def by_rows(self) -> tuple[Value, Entries]:
        """Returns `indptr`, and the entries sorted by row alone."""
        rows, size = self.coordinates[0], self.shape[0]
        return p.row_starts(rows, size=size), self.taken(p.row_order(rows, size=size))

    def _groups(self) -> tuple[tuple[Value, ...], Callable[[Value], Value]]:
        """Returns the distinct coordinates in order, and a function that sums a value of each entry for each."""
        order = self.order()
        ordered = [p.gather(each, order) for each in self.coordinates]
        is_first = reduce(p.logical_or, (p.not_equal(each, p.shifted(each, 0, -1)) for each in ordered))
        (firsts,), groups = true_indices(is_first), (Term(p.running_sum(wide(is_first))) - 1).value

        def totals(x: Value) -> Value:
            return _added(p.zeros(x.type.with_shape((*firsts.shape, *x.shape[1:]))), p.gather(x, order), [groups])

        return tuple(p.gather(each, firsts) for each in ordered), totals

    def coalesced(self) -> Entries:
        """Returns the entries in row-major order, with those at one place summed."""
        coordinates, totals = self._groups()
        return Entries(coordinates, totals(self.values), self.shape)

    def plus(self, other: Entries, threshold: Any = None) -> Entries:
        """Returns the coalesced sum. Where both have an entry, one of a magnitude below `threshold` is left out."""
        require_same_shape(self.shape, other.shape)
        both = Entries.joined([self, other], self.shape)
        coordinates, totals = both._groups()
        result = Entries(coordinates, totals(both.values), self.shape)
        if threshold is None:
            return result
        places = p.positions(both.values.shape, 0)
        is_own = p.less(places, p.broadcast_to(p.dim_value(self.values.shape[0]), places.shape))
        is_shared = p.logical_and(totals(is_own), totals(p.logical_not(is_own)))
        limit = broadcast_to(p.cast(read(threshold), dtype=both.values.dtype.real), result.values.shape)
        return result.where(p.logical_not(p.logical_and(is_shared, p.less(read(abs(wrap(result.values))), limit))))

    def added_to(self, dense: Value) -> Value:
        require_same_shape(self.shape, dense.shape)
        dtype, rest = promote_types(dense.dtype, self.values.dtype), self.values.shape[1:]
        totals = p.reshape(p.cast(dense, dtype=dtype), shape=(*dense.shape[: len(self.coordinates)], *rest))
        return _added(totals, self.astype(dtype).values, self.positions)

    def to_dense(self) -> Value:
        return self.added_to(p.zeros(self.values.type.with_shape(self.shape)))

    def summed(self, axis: int) -> Value:
        """Returns the dense sum along an axis, which stays with size 1."""
        shape, count = (*self.shape[:axis], 1, *self.shape[axis + 1 :]), len(self.coordinates)
        if axis >= count:
            totals = read(wrap(self.values).sum(axis - count + 1, keepdims=True))
            return Entries(self.coordinates, p.cast(totals, dtype=self.values.dtype), shape).to_dense()
        coordinates = (p.zeros(each.type) if at == axis else each for at, each in enumerate(self.coordinates))
        return Entries(tuple(coordinates), self.values, shape).to_dense()

    def sample(self, dense: Value) -> Value:
        """Returns what `dense` holds at each entry. It is broadcast only then, so its gradient is no larger than it."""
        sizes, count = (1,) * (len(self.shape) - dense.rank) + dense.shape, len(self.coordinates)
        message = ("shape ", dense.shape, " cannot be broadcast to that of the sparse tensor, ", self.shape)
        require_equal(len(sizes), len(self.shape), *message)
        for own, wanted in zip(sizes, self.shape, strict=True):
            require_equal(wanted if own == 1 else own, wanted, *message)
        axes = [axis for axis in range(count) if sizes[axis] != 1]
        table = p.reshape(dense, shape=(*(sizes[axis] for axis in axes), *sizes[count:]))
        found = p.gather(table, *(wide(self.coordinates[axis]) for axis in axes)) if axes else table
        return broadcast_to(found, self.values.shape)

    def softmax(self) -> Value:
        """Returns the values' softmax within each row."""
        rows, values = wide(self.coordinates[0]), self.values
        each_row = values.type.with_shape((self.shape[0], *values.shape[1:]))
        peaks = read(scattered("max", p.full(each_row, float("-inf")), wrap(p.stop_gradient(values)), [rows]))
        weights = p.exp(p.subtract(values, p.gather(peaks, rows)))
        return p.divide(weights, p.gather(_added(p.zeros(each_row), weights, [rows]), rows))

    def times_dense(self, dense: Value) -> Value:
        def product(values: Value, matrix: Value) -> Value:
            return p.coo_product(values, matrix, *self.coordinates, size=self.shape[0])

        return times_dense(product, self.values, self.shape, dense)

    def times_sparse(self, other: Entries) -> Entries:
        """SpGEMM by expansion, sorting and compression: its memory follows the number of multiplications."""
        message = ("shapes ", self.shape, " and ", other.shape, " cannot be multiplied as matrices")
        require_equal(len(self.shape) == len(other.shape) == 2, True, *message)
        require_equal(self.shape[1], other.shape[0], *message)
        (indptr, right), inner = other.by_rows(), wide(self.coordinates[1])
        begins = Term(p.gather(indptr, inner))
        lengths = Term(p.gather(indptr, (Term(inner) + 1).value)) - begins
        starts = p.concat(p.zeros(TensorType(int64, (1,))), p.running_sum(lengths.value), axis=0)
        terms = p.iota(size=p.as_dim(p.reduce_sum(lengths.value, axes=(0,))), dtype=int64)
        owners = p.entry_rows(starts, terms)
        partners = Term(terms) - Term(p.gather(starts, owners)) + Term(p.gather(begins.value, owners))
        a, b = self.taken(owners), right.taken(partners.value)
        index_type = promote_types(a.coordinates[0].dtype, b.coordinates[1].dtype)
        coordinates = p.cast(a.coordinates[0], dtype=index_type), p.cast(b.coordinates[1], dtype=index_type)
        return Entries(coordinates, read(wrap(a.values) * wrap(b.values)), (self.shape[0], other.shape[1])).coalesced()
