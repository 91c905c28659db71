"""`vmap`: stages a function for one example, and has the batching transform rewrite that for all of them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.frontend.functional.grad import Function
from mscc.frontend.functional.recorded import is_tensor
from mscc.frontend.functional.subprograms import always_staged, current_stage, stage_block
from mscc.frontend.mutation import update
from mscc.frontend.shapes import require_equal
from mscc.frontend.staging.objects import Refusal
from mscc.frontend.staging.source import is_user_module
from mscc.frontend.tensor import Tensor, as_tensor, value_of, wrap
from mscc.frontend.trace import current, invoke
from mscc.ir import Dim, Location, Value
from mscc.ir.dtypes import int64
from mscc.ir.tree import leaves, map_tree
from mscc.transforms import batch_block

# The error texts in this file are MindSpore's, since programs match on them.


def _check_axes(axes: Any, name: str) -> None:
    for axis in leaves(axes):
        if axis is not None and (not isinstance(axis, int) or isinstance(axis, bool)):
            raise RuntimeError(
                f"The axis in vmap's '{name}' should be a None or a scalar of type Int64Imm, but got a {axis}."
            )
    if axes is None:
        raise RuntimeError(f"The '{name}' of 'vmap' cannot be a single None.")
    if all(axis is None for axis in leaves(axes)):
        raise RuntimeError(f"The '{name}' of 'vmap' cannot be all None, but got {axes}.")


def _axis(axis: int, rank: int, name: str) -> int:
    if not -rank <= axis < rank:
        raise RuntimeError(f"The axis: {axis} in '{name}' is out of bounds for array of dimension [{-rank},{rank}).")
    return axis % rank


def _paired(tree: Any, axes: Any, name: str, what: str) -> list[tuple[Any, int | None]]:
    """Each leaf of `tree` with its axis. One axis may stand for a whole branch."""
    if not isinstance(axes, tuple | list | dict):
        return [(leaf, axes) for leaf in leaves(tree)]
    items = list(tree.values()) if isinstance(tree, dict) else tree if isinstance(tree, tuple | list) else [tree]
    if len(items) != len(axes):
        raise RuntimeError(
            f"The size of vmap's '{name}' should be equal to the number of {what} of 'fn': {len(items)}, "
            f"but got size: {len(axes)}."
        )
    inner = [axes[key] for key in tree] if isinstance(axes, dict) else axes
    return [pair for item, axis in zip(items, inner, strict=True) for pair in _paired(item, axis, name, what)]


def _check_arity(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(getattr(function, "construct", function))
    except ValueError:
        return
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        raise TypeError(
            f"The parameters number of the function is {len(signature.parameters)}, "
            f"but the number of provided arguments is {len(args) + len(kwargs)}."
        ) from None


class _Batch:
    """One call of a mapped function."""

    def __init__(self) -> None:
        self.size: Dim | None = None
        # For each value that stands for one example, all the examples.
        self.examples: dict[Value, Value] = {}

    def example_of(self, batched: Value, name: str = "") -> Value:
        size = self.size = batched.shape[0] if self.size is None else self.size
        if isinstance(size - batched.shape[0], int) and size != batched.shape[0]:
            raise RuntimeError(
                "The 'axis_size' of each argument in the scope of 'vmap' should be equal, "
                f"but got {size} and {batched.shape[0]}."
            )
        require_equal(
            size, batched.shape[0], "vmap's arguments have unequal numbers of examples: ", (size, batched.shape[0])
        )
        example = Value(batched.type.with_shape(batched.shape[1:]), name)
        self.examples[example] = p.reshape(batched, shape=(size, *example.shape))
        return example

    def _stacked_weights(self, cells: list[Any]) -> dict[int, tuple[list[Tensor], Value]]:
        """The first Cell is staged, with each of its Parameters standing for that of every Cell."""
        groups = [list(cell.get_parameters()) for cell in cells]
        for cell, group in zip(cells, groups, strict=True):
            if type(cell) is not type(cells[0]) or [each._type for each in group] != [each._type for each in groups[0]]:
                raise TypeError("vmap over a CellList needs Cells of one class, with Parameters of the same shapes")
        self.example_of(p.iota(size=len(cells), dtype=int64))
        stage, stacked = current_stage(), {}
        for same in map(list, zip(*groups, strict=True)):
            whole = p.concat(*(p.repeat_leading(value_of(each), 1) for each in same), axis=0)
            stacked[id(stage.own(same[0]))] = same, self.example_of(whole)
        return stacked

    def run(self, function: Any, in_axes: Any, out_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        stage, cells = current_stage(), list(function) if getattr(function, "is_cell_list", False) else []
        if not (cells and in_axes is None):
            _check_axes(in_axes, "in_axes")
        _check_axes(out_axes, "out_axes")
        function = cells[0] if cells else function
        _check_arity(function, args, kwargs)
        weights = self._stacked_weights(cells) if cells else {}
        inputs = []
        for leaf, axis in _paired(args, in_axes, "in_axes", "parameters"):
            if axis is None or leaf is None:
                inputs.append((leaf, None, None))
            else:
                value = value_of(as_tensor(leaf))
                axis = _axis(axis, value.rank, "in_axes")
                inputs.append((leaf, axis, self.example_of(p.move_axis(value, axis, 0), value.name)))
        if self.size is None:
            raise RuntimeError("Failed to get 'axis_size' within the scope of vmap.")
        size, changed = self.size, list[tuple[Any, int]]()

        def one_example() -> Any:
            for same, example in weights.values():
                stage.rename(same[0], example)
            given = [leaf if example is None else wrap(example) for leaf, _, example in inputs]
            remaining = iter(given)
            result = invoke(function, *map_tree(lambda _: next(remaining), args), **kwargs)
            written = []
            for tensor, (leaf, axis, example) in zip(given, inputs, strict=True):
                if axis is not None and is_tensor(leaf) and value_of(tensor) is not example:
                    changed.append((leaf, axis))
                    written.append(tensor)
            as_tensors = map_tree(
                lambda leaf: as_tensor(leaf) if isinstance(leaf, int | float | Tensor) else leaf, result
            )
            return as_tensors, tuple(written)

        staged = stage_block(one_example, "the function under vmap")
        random_states = self._split_random_states(staged.written)
        results = batch_block(staged.block, size, self.examples)
        whole = [value if is_mapped else p.repeat_leading(value, size) for value, is_mapped in results]
        shared = {id(each): value for each, (value, is_mapped) in zip(whole, results, strict=True) if not is_mapped}
        result, written = staged.result(whole)

        for (tensor, axis), new in zip(changed, written, strict=True):
            update(tensor, lambda old: p.move_axis(value_of(new), 0, axis))  # noqa: B023
        for tensor, new in zip(staged.written, whole[len(staged.outputs) :], strict=True):
            if id(tensor) in weights:
                same, example = weights[id(tensor)]
                for position, weight in enumerate(same if new is not self.examples[example] else ()):
                    stage.write(weight, p.gather(new, p.dim_value(position)))
            elif id(tensor) in random_states:
                stage.write(tensor, p.add(value_of(tensor), p.scalar(1, int64)))
            elif id(new) in shared:
                stage.write(tensor, shared[id(new)])
            else:
                raise Refusal(
                    "under vmap, each example assigns its own value to a tensor that all of them share; "
                    "pass that tensor as a mapped argument, or return the values"
                )

        def placed(leaf: Any, axis: int | None) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            value = value_of(leaf)
            if axis is None and id(value) not in shared:
                raise RuntimeError("It is invalid that source is not None and dst is None.")
            return wrap(
                shared[id(value)] if axis is None else p.move_axis(value, 0, _axis(axis, value.rank, "out_axes"))
            )

        outputs = (placed(*pair) for pair in _paired(result, out_axes, "out_axes", "results"))
        return map_tree(lambda _: next(outputs), result)

    def _split_random_states(self, written: list[Tensor]) -> set[int]:
        """Gives each example a random stream of its own."""
        stage = current_stage()
        states = {id(each.proxy) for each in stage.captures.values() if getattr(each.tensor, "_is_random_state", False)}
        for tensor in written:
            if id(tensor) in states and self.size is not None:
                base = p.repeat_leading(p.multiply(value_of(tensor), p.scalar(_SCRAMBLE, int64)), self.size)
                offsets = p.multiply(p.iota(size=self.size, dtype=int64), p.full(base.type, 1 << 32))
                self.examples[value_of(tensor)] = p.add(base, offsets)
        return states


# Any large odd number takes neighbouring counters far apart.
_SCRAMBLE = 0x5851F42D4C957F2D


def _caller() -> Location | None:
    frame: Any = sys._getframe()
    while frame is not None and not is_user_module(frame.f_code.co_filename, frame.f_globals):
        frame = frame.f_back
    if frame is None:
        return None
    info = inspect.getframeinfo(frame)
    return Location(info.filename, info.lineno, info.function, "".join(info.code_context or ()).strip())


def vmap(fn: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that gives what calling `fn` on each example, and stacking the results, would give.

    `in_axes` says along which axis of each argument the examples lie, or None for an argument that all share;
    `out_axes` says where that axis goes in each result. Both may be nested as the arguments and results are.
    For a CellList, example `i` goes to Cell `i`. Each example may take its own branches and number of trips.
    """

    def vmapped(*args: Any, **kwargs: Any) -> Any:
        return _Batch().run(fn, in_axes, out_axes, args, kwargs)

    staged = always_staged(vmapped, fn)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        try:
            return staged(*args, **kwargs)
        except (RuntimeError, TypeError) as error:
            # Staging adds the user's line itself, but only where it has come through the user's code.
            if (
                not current.trace.is_staging
                and len(error.args) == 1
                and "\n" not in str(error)
                and (place := _caller())
            ):
                error.args = (f"{error}\n{place.excerpt()}",)
            raise

    return mapped
