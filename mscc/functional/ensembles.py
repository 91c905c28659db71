"""Under `vmap` over a CellList, one Cell can stand for all only if they differ in nothing but their Parameters'
contents.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mscc import primitives as p
from mscc.functional.copied_arguments import CopiedContainers
from mscc.functional.subprograms import current_stage
from mscc.functional.vmap_axes import check_arity, check_axes, checked_axis, paired
from mscc.ir.tree import leaves, map_tree
from mscc.staging.errors import Refusal
from mscc.staging.objects.source import is_mscc
from mscc.staging.objects.stand_ins import same_constant
from mscc.staging.state.guards import CACHE_ATTRIBUTE
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor, value_of, wrap
from mscc.tensors.trace import Watched, invoke


class Ensemble:
    """Marks a sequence of Cells, to which `vmap` gives one example each. `nn.CellList` is one."""

    __iter__: Callable[..., Iterator[Any]]


def _state(thing: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(thing).items() if name != CACHE_ATTRIBUTE}


def _are_alike(a: Any, b: Any, partners: dict[int, Any]) -> bool:
    """Compare them. `partners` has, by id, what each Parameter and Cell of the first stands for in the second."""
    if id(a) in partners or isinstance(a, Parameter):
        return partners.get(id(a), a) is b
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Mapping):
        return _are_alike(tuple(a.items()), tuple(b.items()), partners)
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(_are_alike(x, y, partners) for x, y in zip(a, b, strict=True))
    # Cells, and operators such as `ops.Add()`.
    if isinstance(a, Watched) or (is_mscc(type(a)) and hasattr(a, "__dict__") and not isinstance(a, Tensor)):
        partners[id(a)] = b
        return _are_alike(_state(a), _state(b), partners)
    return same_constant(a, b)


def differ_only_in_parameters(cells: Any) -> bool:
    if not len(cells):
        raise ValueError("vmap over a CellList needs at least one Cell")
    current_stage().guards.everything_in(cells)
    first, *others = cells
    groups = [list(cell.get_parameters()) for cell in cells]
    if len({tuple(each._type for each in group) for group in groups}) > 1:
        return False
    # A Parameter that two Cells share must see the writes of both.
    if len({id(each) for group in groups for each in group}) < sum(map(len, groups)):
        return False
    return all(
        _are_alike(first, other, dict(zip(map(id, groups[0]), group, strict=True)))
        for other, group in zip(others, groups[1:], strict=True)
    )


def _example(leaf: Any, axis: int, position: int, count: int) -> Tensor:
    """Return a view, so that a write to it reaches the argument."""
    tensor = as_tensor(leaf)
    axis, shape = checked_axis(axis, tensor.ndim, "in_axes"), tensor._type.shape
    require_equal(shape[axis], count, f"vmap has {count} Cells, but the examples lie along axis {axis} of ", shape)
    return tensor[(*[slice(None)] * axis, position)]


def _stacked(items: list[Any], axis: int | None) -> Any:
    if not isinstance(items[0], int | float | Tensor) and all(same_constant(items[0], each) for each in items):
        return items[0]
    values = [value_of(as_tensor(each)) for each in items]
    if axis is None:
        if any(value is not values[0] for value in values):
            raise RuntimeError("It is invalid that source is not None and dst is None.")
        return wrap(values[0])
    if len({value.type for value in values}) > 1:
        raise Refusal(f"under vmap, the Cells give results of different types: {[str(each.type) for each in values]}")
    whole = p.concat(*(p.repeat_leading(value, 1) for value in values), axis=0)
    return wrap(p.move_axis(whole, 0, checked_axis(axis, whole.rank, "out_axes")))


def map_sequentially(cells: Any, in_axes: Any, out_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call each Cell on its own example, and stack the results."""
    check_axes(out_axes, "out_axes")
    pairs = paired(args, in_axes, "in_axes", "parameters")

    def call(cell: Any, position: int) -> Any:
        check_arity(cell, args, kwargs)
        mapped = ((leaf, axis) for leaf, axis in pairs if axis is not None and leaf is not None)
        examples = {(id(leaf), axis): _example(leaf, axis, position, len(cells)) for leaf, axis in mapped}
        remaining = (leaf if axis is None else examples.get((id(leaf), axis)) for leaf, axis in pairs)
        given = map_tree(lambda _: next(remaining), args)
        containers = CopiedContainers(args, given)
        result = invoke(cell, *given, **kwargs)
        if containers.changed():
            raise Refusal("the function under vmap changes a list or a dict that it was given; return the values")
        return result

    results = [call(cell, position) for position, cell in enumerate(cells)]
    if any(map_tree(lambda _: None, each) != map_tree(lambda _: None, results[0]) for each in results):
        raise Refusal("under vmap, the Cells must nest their results alike")
    columns = zip(*map(leaves, results), strict=True)
    axes = [axis for _, axis in paired(results[0], out_axes, "out_axes", "results")]
    outputs = (_stacked(list(column), axis) for column, axis in zip(columns, axes, strict=True))
    return map_tree(lambda _: next(outputs), results[0])
