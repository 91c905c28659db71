"""`vmap` stages a function for one example, and has the batching transform rewrite that for all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mscc import primitives as p
from mscc.functional.copied_arguments import CopiedContainers
from mscc.functional.ensembles import Ensemble, differ_only_in_parameters, map_sequentially
from mscc.functional.grad import Function
from mscc.functional.recorded import is_tensor
from mscc.functional.subprograms import always_staged, current_stage, stage_block
from mscc.functional.vmap_axes import check_arity, check_axes, checked_axis, paired
from mscc.ir import Block, Dim, Value
from mscc.ir.dtypes import int64
from mscc.ir.tree import leaves, map_tree
from mscc.staging.callbacks.results import from_host
from mscc.staging.control_flow.coercion import coerce_choices
from mscc.staging.errors import Refusal
from mscc.staging.objects.patterns import describe_for_user
from mscc.staging.objects.source import caller
from mscc.staging.objects.stand_ins import Choice, HostValue, Text
from mscc.staging.values.describer import Describer
from mscc.tensors.mutation import assign, latest_value, put_where, update
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, as_tensor, value_of, wrap
from mscc.tensors.trace import current, invoke
from mscc.transforms import batch_block

# Any large odd number takes neighbouring random counters far apart.
_SCRAMBLE = 0x5851F42D4C957F2D


@dataclass(eq=False)
class _Mapped:
    """This is an argument whose examples lie along `axis`."""

    argument: Any
    axis: int
    example: Value


class _Batch:
    """This is one call of a mapped function."""

    def __init__(self) -> None:
        self._stage = current_stage()
        self._sizes: list[Dim] = []
        # For each value that stands for one example, all the examples.
        self._examples: dict[Value, Value] = {}
        # For a CellList, the first Cell is staged, and each of its Parameters stands for those of all the Cells.
        self._weights: dict[int, tuple[tuple[Tensor, ...], Value]] = {}
        # The results that are the same for every example, by their repeated form.
        self._shared: dict[Value, Value] = {}
        # By the id of the argument and the axis, so that a tensor that is given twice is one tensor.
        self._mapped: dict[tuple[int, int], _Mapped] = {}

    def _example_of(self, batched: Value) -> Value:
        self._sizes.append(batched.shape[0])
        size, own = self._sizes[0], self._sizes[-1]
        if isinstance(size - own, int) and size != own:
            raise RuntimeError(
                f"The 'axis_size' of each argument in the scope of 'vmap' should be equal, but got {size} and {own}."
            )
        require_equal(size, own, "vmap's arguments have unequal numbers of examples: ", (size, own))
        example = Value(batched.type.with_shape(batched.shape[1:]), batched.name)
        self._examples[example] = p.reshape(batched, shape=(size, *example.shape))
        return example

    def _stack_weights(self, cells: list[Any]) -> None:
        groups = [list(cell.get_parameters()) for cell in cells]
        self._sizes.append(len(cells))
        for same in zip(*groups, strict=True):
            whole = p.concat(*(p.repeat_leading(value_of(each), 1) for each in same), axis=0)
            self._weights[id(self._stage.own(same[0]))] = same, self._example_of(whole)

    def _input(self, leaf: Any, axis: int | None) -> Any:
        if axis is None or leaf is None:
            return leaf
        value = value_of(as_tensor(leaf))
        axis = checked_axis(axis, value.rank, "in_axes")
        if (key := (id(leaf), axis)) not in self._mapped:
            self._mapped[key] = _Mapped(leaf, axis, self._example_of(p.move_axis(value, axis, 0)))
        return self._mapped[key]

    def _pass_write_on(self, mapped: _Mapped, new: Tensor, mask: Tensor | None) -> None:
        """Write to the argument.

        The rest of a view may be out of date, so only the elements under `mask` reach its source.
        """
        value = p.move_axis(value_of(new), 0, mapped.axis)
        if mask is None:
            assign(mapped.argument, wrap(value))
        else:
            update(mapped.argument, put_where(p.move_axis(value_of(mask), 0, mapped.axis)), value)

    def _require_one_role(self, changed: list[_Mapped], others: list[Any]) -> None:
        """Refuse a write to a mapped argument that is also among `others`, which all the examples share or write."""
        tensors = [each for each in (*others, *(each.argument for each in self._mapped.values())) if is_tensor(each)]
        roles = Counter(id(self._stage.own(tensor)) for tensor in tensors)
        if any(roles[id(self._stage.own(each.argument))] > 1 for each in changed):
            raise Refusal(
                "the function under vmap writes to a mapped argument that it also has whole, or along another axis; "
                "pass a copy"
            )

    def run(self, function: Any, in_axes: Any, out_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Ensemble):
            self._stack_weights(cells := list(function))
            function = cells[0]
        else:
            check_axes(in_axes, "in_axes")
        check_axes(out_axes, "out_axes")
        check_arity(function, args, kwargs)
        inputs = [self._input(*pair) for pair in paired(args, in_axes, "in_axes", "parameters")]
        if not self._sizes:
            raise RuntimeError("Failed to get 'axis_size' within the scope of vmap.")
        changed: list[_Mapped] = []
        # For each view, what its source holds in the place of one example.
        in_sources = {
            each: Value(each.example.type)
            for each in self._mapped.values()
            if is_tensor(each.argument) and self._stage.write_times.is_view(each.argument)
        }

        def one_example() -> tuple[Any, list[tuple[Tensor, Tensor | None]]]:
            for same, example in self._weights.values():
                self._stage.rename(same[0], example)
            examples, times = {each: wrap(each.example) for each in self._mapped.values()}, self._stage.write_times
            for each, tensor in examples.items():
                if is_tensor(each.argument):
                    tensor._traits = each.argument._traits.without_limits()
            masks = {each: times.mask_of(examples[each], in_sources[each]) for each in in_sources}
            remaining, written = (examples[each] if isinstance(each, _Mapped) else each for each in inputs), []
            given = map_tree(lambda _: next(remaining), args)
            containers = CopiedContainers(args, given)
            result = self._of_one_type(invoke(function, *given, **kwargs))
            if containers.changed():
                raise Refusal("the function under vmap changes a list or a dict that it was given; return the values")
            for each, tensor in examples.items():
                if is_tensor(each.argument) and value_of(tensor) is not each.example:
                    changed.append(each)
                    written.append((tensor, masks.get(each)))
            return map_tree(lambda x: as_tensor(x) if isinstance(x, int | float | Tensor) else x, result), written

        def bind_sources(views: Iterable[_Mapped]) -> None:
            for each in views:
                latest = p.move_axis(latest_value(each.argument), each.axis, 0)
                self._examples[in_sources[each]] = p.reshape(latest, shape=self._examples[each.example].shape)

        def run_to_its_error(block: Block) -> None:
            bind_sources(in_sources)
            batch_block(block, self._sizes[0], self._examples)

        staged = stage_block(one_example, "the function under vmap", run_to_its_error)
        bind_sources(filter(in_sources.__contains__, changed))
        random_states = self._split_random_states(staged.written)
        results = [self._whole(*each) for each in batch_block(staged.block, self._sizes[0], self._examples)]
        result, written = staged.result(results)
        if changed:
            self._require_one_role(changed, [*inputs, *kwargs.values(), *staged.written])
        for each, (new, mask) in zip(changed, written, strict=True):
            self._pass_write_on(each, new, mask)
        for tensor, values in zip(staged.written, results[len(staged.outputs) :], strict=True):
            if id(tensor) in random_states:
                assign(tensor, tensor + 1)
            else:
                self._write_back(tensor, values)
        outputs = (self._output(*pair) for pair in paired(result, out_axes, "out_axes", "results"))
        return map_tree(lambda _: next(outputs), result)

    def _of_one_type(self, result: Any) -> Any:
        stage = self._stage
        if any(isinstance(leaf, HostValue) for leaf in leaves(result)):
            result = map_tree(lambda leaf: from_host(stage, leaf) if isinstance(leaf, HostValue) else leaf, result)
        if any(isinstance(leaf, HostValue | Text) for leaf in leaves(result)):
            raise Refusal("the function under vmap returns a Python object that differs from example to example")
        result = coerce_choices(stage, result)
        if choices := [leaf for leaf in leaves(result) if isinstance(leaf, Choice)]:
            forms = describe_for_user(Describer(self._stage, None)(choices[0]))
            raise Refusal(
                f"the function under vmap returns {forms}, "
                "depending on a run-time condition; return one structure, dtype and rank on every path"
            )
        return result

    def _whole(self, value: Value, is_mapped: bool) -> Value:
        if is_mapped:
            return value
        repeated = p.identity(p.repeat_leading(value, self._sizes[0]))
        self._shared[repeated] = value
        return repeated

    def _split_random_states(self, written: list[Tensor]) -> set[int]:
        """Give each example a random stream of its own."""
        size, captures = self._sizes[0], self._stage.inputs.captures.values()
        states = {id(each.proxy) for each in captures if each.tensor._is_random_state}
        for state in (value_of(tensor) for tensor in written if id(tensor) in states):
            base = p.repeat_leading(p.multiply(state, p.scalar(_SCRAMBLE, int64)), size)
            self._examples[state] = p.add(base, p.multiply(p.iota(size=size, dtype=int64), p.full(base.type, 1 << 32)))
        return states

    def _write_back(self, tensor: Tensor, values: Value) -> None:
        if id(tensor) in self._weights:
            same, example = self._weights[id(tensor)]
            for position, weight in enumerate(same if values is not self._examples[example] else ()):
                self._stage.write(weight, p.gather(values, p.dim_value(position)))
        elif values in self._shared:
            self._stage.write(tensor, self._shared[values])
        else:
            raise Refusal(
                "under vmap, each example assigns its own value to a tensor that all of them share; "
                "pass that tensor as a mapped argument, or return the values"
            )

    def _output(self, leaf: Any, axis: int | None) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        value = value_of(leaf)
        if axis is not None:
            return wrap(p.move_axis(value, 0, checked_axis(axis, value.rank, "out_axes")))
        if value not in self._shared:
            raise RuntimeError("It is invalid that source is not None and dst is None.")
        return wrap(self._shared[value])


def vmap(fn: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that gives what calling `fn` on each example, and stacking the results, would give.

    `in_axes` says along which axis of each argument the examples lie, or None for an argument that all share;
    `out_axes` says where that axis goes in each result. Both may be nested as the arguments and results are.
    For a CellList, example `i` goes to Cell `i`. Each example may take its own branches and number of iterations.
    """

    def vmapped(*args: Any, **kwargs: Any) -> Any:
        if isinstance(fn, Ensemble) and not differ_only_in_parameters(fn):
            return map_sequentially(fn, in_axes, out_axes, args, kwargs)
        return _Batch().run(fn, in_axes, out_axes, args, kwargs)

    staged = always_staged(vmapped, fn)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        try:
            return staged(*args, **kwargs)
        except (RuntimeError, TypeError) as error:
            # Staging adds the user's line itself, but only where it has come through the user's code.
            if not current.trace.is_staging and len(error.args) == 1 and "\n" not in str(error) and (place := caller()):
                error.args = (f"{error}\n{place.excerpt()}",)
            raise

    return mapped
