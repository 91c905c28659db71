"""Finding values among others: binary search, membership, and distinct elements in order."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.ir import Value, product
from mscc.ir.dtypes import bool_, int8, int32, int64
from mscc.ops.arrays.creation import arange, zeros
from mscc.ops.arrays.gathering import gather, gather_elements, masked_select, roll
from mscc.ops.arrays.layout import dims_of, moveaxis, ravel, reshaped
from mscc.ops.arrays.scattering import scattered
from mscc.ops.arrays.segments import tally
from mscc.ops.arrays.sorting import first_occurrences, sort
from mscc.ops.math.elementwise import cast, equal, isfinite, not_equal
from mscc.ops.math.reductions import any_, sum_
from mscc.ops.math.scans import counted_loop, cumsum
from mscc.ops.operands import check_choice, read
from mscc.ops.registry import operator, operator_class, tensor_method
from mscc.tensors.indexing import true_indices
from mscc.tensors.promotion import is_number, operand_value, result_type
from mscc.tensors.shapes import as_axis, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, wrap


@operator()
def searchsorted(
    sorted_sequence: Any,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Tensor:
    """Returns where each value would go in a sorted vector, or in its own row: left of its equals, or `right`."""
    check_choice("side", side, None, "right", *(() if right else ("left",)))
    ordered = sorted_sequence if sorter is None else gather_elements(sorted_sequence, -1, sorter)
    dtype = result_type(ordered, values)
    rows, wanted = (p.stop_gradient(operand_value(x, int8 if dtype is bool_ else dtype)) for x in (ordered, values))
    message = ("values of shape ", wanted.shape, " do not fit sorted rows of shape ", rows.shape)
    if rows.rank != 1:
        require_equal(max(wanted.rank, 1), rows.rank, *message)
        for own, other in zip(wanted.shape[:-1], rows.shape, strict=False):
            require_equal(own, other, *message)
    shape = (wanted.type.size,) if rows.rank == 1 else (*rows.shape[:-1], wanted.shape[-1])
    found = p.search_sorted(p.reshape(wanted, shape=shape), rows, right=bool(right or side == "right"))
    return cast(wrap(p.reshape(found, shape=wanted.shape)), int32 if out_int32 else int64)


@operator_class("SearchSorted", init=["dtype", "right"])
def _search_sorted(
    sorted_sequence: Any, values: Any, sorter: Any = None, dtype: Any = int64, right: bool = False
) -> Tensor:
    """Returns where each value would go in a sorted vector, or in its own row."""
    return cast(searchsorted(sorted_sequence, values, right=right, sorter=sorter), dtype)


@tensor_method("searchsorted")
def _search_in(input: Tensor, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Returns where each of `v` would go in this sorted tensor, as int32."""
    return searchsorted(input, v, out_int32=True, side=side, sorter=sorter)


@operator()
def bucketize(input: Any, boundaries: Any, *, right: bool = False) -> Tensor:
    """Returns the int32 number of each element's bucket.

    A boundary belongs to the bucket before it, or to its `right`.
    """
    if isinstance(boundaries, list | tuple) and all(map(is_number, boundaries)):
        boundaries = Tensor(boundaries, result_type(input, *boundaries))
    return searchsorted(boundaries, input, out_int32=True, right=right)


@operator_class("Bucketize", init=["boundaries"])
def _bucketize(input: Any, boundaries: Any) -> Tensor:
    """Returns the int32 number of each element's bucket. A boundary belongs to the bucket after it."""
    return bucketize(input, boundaries, right=True)


def isin(elements: Any, test_elements: Any) -> Tensor:
    """Returns whether each element is among `test_elements`."""
    known = sort(ravel(test_elements))[0]
    return (searchsorted(known, elements) < searchsorted(known, elements, right=True)) & equal(elements, elements)


@operator_class("ListDiff", init=["out_idx"])
def _list_difference(x: Any, y: Any, out_idx: Any = int32) -> tuple[Tensor, Tensor]:
    """Returns the elements of the vector `x` that are not in `y`, and their positions."""
    places = masked_select(arange(as_tensor(x).shape[0]), ~isin(x, y))
    return gather(x, places, 0), cast(places, out_idx)


@operator("InTopK", init=["k"])
def intopk(x1: Any, x2: Any, k: int) -> Tensor:
    """Returns, for each row of scores, whether fewer than `k` beat that of its class in `x2`."""
    own = gather_elements(x1, 1, as_tensor(x2)[:, None])
    return (sum_(as_tensor(x1) > own, 1) < k) & isfinite(own[:, 0])


@operator_class("InvertPermutation")
def _invert_permutation(input: Any) -> tuple[int, ...]:
    """Returns the order that undoes a tuple of the integers from 0 to n - 1."""
    if sorted(input) != list(range(len(input))):
        raise ValueError(f"{input} is not a permutation")
    return p.inverse_permutation(input)


def _sorted_elements(input: Any, return_inverse: bool, return_counts: bool) -> Any:
    """Returns the distinct elements in order. Only those are sorted."""
    x = read(ravel(input))
    is_first, firsts = first_occurrences(x)
    (places,) = true_indices(is_first)
    places = p.gather(places, p.sort_order(p.gather(x, places)))
    results = [wrap(p.gather(x, places))]
    if return_inverse or return_counts:
        ranks = p.scatter(p.zeros(firsts.type), p.positions(places.shape, 0), places, accumulate=False)
        inverse = wrap(p.gather(ranks, firsts))
        if return_inverse:
            results.append(reshaped(inverse, dims_of(input)))
        if return_counts:
            results.append(tally(inverse, results[0].shape[0]))
    return results[0] if len(results) == 1 else tuple(results)


def _runs(input: Any, dim: int | None, in_order: bool, return_inverse: bool, return_counts: bool) -> Any:
    """Returns one of each run of equal slices, which `in_order` sorts first."""
    x = ravel(input) if dim is None else moveaxis(input, dim, 0)
    size, width = dims_of(x)[0], product(dims_of(x)[1:])
    rows, places = reshaped(x, (size, width)), wrap(p.iota(size=size, dtype=int64))
    order = places
    if in_order:
        # A stable sort by each column, the last one first.
        columns = p.flip(p.stop_gradient(operand_value(rows.T, int8 if x.dtype is bool_ else x.dtype)), 0)

        def by_column(iteration: Value, orders: list[Value]) -> list[Value]:
            return [p.gather(orders[0], p.sort_order(p.gather(p.gather(columns, iteration), orders[0])))]

        order = wrap(counted_loop(width, [read(places)], by_column)[0])
    rows = gather(rows, order, 0)
    starts_run = any_(not_equal(rows, roll(rows, 1, 0)), 1) | equal(places, 0)
    distinct = gather(x, masked_select(order, starts_run), 0)
    run = cumsum(starts_run, 0, int64) - 1
    results = [distinct if dim is None else moveaxis(distinct, 0, as_axis(dim, x.ndim))]
    if return_inverse:
        inverse = scattered("update", read(zeros(x.shape[0], int64)), run, [read(order)])
        results.append(reshaped(inverse, dims_of(input)) if dim is None else inverse)
    if return_counts:
        results.append(tally(run, distinct.shape[0]))
    return results[0] if len(results) == 1 else tuple(results)


@operator_class("UniqueConsecutive", init=["return_inverse", "return_counts", "dim"])
def _unique_consecutive(
    input: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns `unique_consecutive`, with a zero in place of each result that was not asked for."""
    distinct, inverse, counts = _runs(input, dim, False, True, True)
    return distinct, inverse if return_inverse else zeros((), int64), counts if return_counts else zeros((), int64)


@operator(method=True)
def unique_consecutive(
    input: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Returns one of each run of equal elements, or of slices along `dim`; if asked, each one's run, and the runs'
    lengths.
    """
    return _runs(input, dim, False, return_inverse, return_counts)


@tensor_method("unique")
def sorted_unique(
    input: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Returns the distinct elements, or slices along `dim`, in order; if asked, each one's place among them, and
    counts.
    """
    if dim is None:
        return _sorted_elements(input, return_inverse, return_counts)
    return _runs(input, dim, True, return_inverse, return_counts)
