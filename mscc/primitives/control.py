"""Defines structured control flow. Its rules are in `mscc.transforms`, since they transform whole regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Dim, Function, Op, Operator, Shape, TensorType, Value, current_builder, substitute
from mscc.ir.dtypes import Array, bool_, int64
from mscc.ir.nodes import values_in
from mscc.primitives.base import Axes, Primitive, known_data
from mscc.primitives.sources import Constant

INDEX = TensorType(int64)
FLAG = TensorType(bool_)
NO_LIMIT = 2**63 - 1


def retype(type: TensorType, replacements: dict[Value, Value]) -> TensorType:
    """Returns `type`, with its sizes read from other values."""
    if type.is_static:
        return type
    return type.with_shape(substitute(type.shape, lambda v: p.as_dim(replacements[v]) if v in replacements else v.dim))


def results_for(body: Block, operands: Sequence[Value]) -> list[Value]:
    """Makes new values like a function's results, whose sizes are read from the operands and from one another."""
    results = [Value(result.type) for result in body.results]
    renamed = dict(zip([*body.results, *body.params], [*results, *operands], strict=True))
    returned = {p.as_dim(old): new.dim for old, new in zip(body.results, results, strict=True) if old.type == INDEX}
    for result in results:
        pairs = zip(result.shape, retype(result.type, renamed).shape, strict=True)
        result.type = result.type.with_shape(
            [new if all(x in renamed for x in values_in(old)) else returned.get(old, new) for old, new in pairs]
        )
    return results


def _require_alike(values: Sequence[Value], expected: Sequence[Value], what: str) -> None:
    """Raises unless the types agree. Symbolic sizes may be equal in ways that polynomials do not show, so they pass."""
    for value, other in zip(values, expected, strict=True):
        differ = any(
            isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(value.shape, other.shape, strict=False)
        )
        if value.dtype is not other.dtype or value.rank != other.rank or differ:
            raise TypeError(f"{what} is {value.type}, but should be {other.type}")


class Cond(Operator):
    """Runs its first region if the operand is true, and otherwise its second."""

    def __call__(self, condition: Value, if_true: Block, if_false: Block) -> list[Value]:
        """Emits the branch. Where the arms' results differ in size, the size becomes one more result."""
        arms = (if_true, if_false)
        count = len(if_true.results)
        results = [Value(value.type, value.name) for value in if_true.results]
        inner = {value for arm in arms for op in arm.ops for value in op.results}
        sizes: dict[tuple[Dim, Dim], Value] = {}
        for result, first, second in zip(results, if_true.results, if_false.results, strict=True):
            if result.type == INDEX:
                sizes.setdefault((p.as_dim(first), p.as_dim(second)), result)

        @cache
        def lifted(value: Value) -> Value:
            """Hoists arithmetic on outer scalars ahead of the branch. Any other value is returned as it is."""
            op = value.op
            if op is None or value not in inner or not isinstance(op.operator, p.Elementwise | Constant):
                return value
            operands = [lifted(operand) for operand in op.operands]
            return op.operator(*operands, **op.attrs) if inner.isdisjoint(operands) else value

        def joined(first: Dim, second: Dim) -> Dim:
            one, other = substitute((first, second), lambda size: p.as_dim(lifted(size)))
            if one == other and inner.isdisjoint(values_in(one)):
                return cast("Dim", one)
            if (first, second) not in sizes:
                results.append(sizes.setdefault((first, second), Value(INDEX, "size")))
                for arm, dim in zip(arms, (first, second), strict=True):
                    with current_builder().inside(arm):
                        arm.results.append(p.dim_value(dim))
            return sizes[first, second].dim

        for position in range(count):
            first, second = (arm.results[position] for arm in arms)
            results[position].type = first.type.with_shape(map(joined, first.shape, second.shape))
        return current_builder().append(self, [condition], {}, results, arms).results[:count]

    def check(self, op: Op) -> None:
        if [operand.type for operand in op.operands] != [FLAG]:
            raise TypeError("the condition should be one bool")
        for arm in op.regions:
            _require_alike(arm.results, op.results, "an arm's result")


class Loop(Operator):
    """Serves `while`, `for` and scans.

        trip_count, *finals, *stacks = loop(limit, proceed, *initials)
        (index, *carries) { ...; yield proceed, *carries, *rows }

    The body runs while `proceed` holds and `index < limit`; the limit is never negative. Each stack holds
    one row for each iteration, and all its rows have one shape. A carry's size may be another carry.
    """

    def __call__(self, limit: Value, proceed: Value, initials: Sequence[Value], body: Block) -> Op:
        carries = body.params[1:]
        finals = [Value(carry.type, carry.name) for carry in carries]
        renamed = dict(zip(carries, finals, strict=True))
        for final in finals:
            final.type = retype(final.type, renamed)
        op = current_builder().append(
            self, [limit, proceed, *initials], {}, [Value(INDEX, "trip_count"), *finals], [body]
        )
        rows = body.results[1 + len(carries) :]
        del body.results[1 + len(carries) :]
        for row in rows:
            self.stack(op, row)
        return op

    def stack(self, op: Op, row: Value) -> Value:
        """Makes an existing loop also keep `row` from every iteration."""
        (body,) = op.regions
        body.results.append(row)
        stack = Value(row.type.with_shape((self.trip_count(op), *row.shape)), row.name and f"{row.name}_tape")
        stack.op = op
        op.results.append(stack)
        return stack

    def carry(self, op: Op, param: Value, initial: Value, following: Value) -> None:
        """Gives an existing loop one more carry, whose size is not a carry."""
        (body,), end = op.regions, len(op.regions[0].params)
        final = Value(param.type, param.name)
        final.op = op
        op.operands = (*op.operands, initial)
        op.results.insert(end, final)
        body.params.append(param)
        body.results.insert(end, following)

    def is_counted(self, op: Op) -> bool:
        """Tells whether the loop always runs to its limit."""
        return all(p.uniform_value(flag) is True for flag in (op.operands[1], op.regions[0].results[0]))

    def trip_count(self, op: Op) -> Dim:
        return p.as_dim(op.operands[0]) if self.is_counted(op) else op.results[0].dim

    def check(self, op: Op) -> None:
        (body,), (limit, proceed, *initials) = op.regions, op.operands
        index, *carries = body.params
        if [limit.type, index.type, proceed.type, body.results[0].type] != [INDEX, INDEX, FLAG, FLAG]:
            raise TypeError("the limit and index should be int64, and the conditions bool")
        if len(body.results) != len(op.results):
            raise TypeError("the body and the loop differ in their number of results")
        _require_alike(initials, carries, "an initial value")
        _require_alike(body.results[1 : 1 + len(carries)], carries, "a carry's next value")
        _require_alike(op.results[1 : 1 + len(carries)], carries, "a final value")


class Call(Operator):
    """Calls `callee`. The sizes in its signature are its own int64 parameters and results."""

    def __call__(self, callee: Function, operands: Sequence[Value], **attrs: Any) -> list[Value]:
        builder, body = current_builder(), callee.body
        if builder.evaluates:
            arrays = p.run_function(callee, [known_data(operand) for operand in operands])
            results = [Value(TensorType.of(array), data=array) for array in arrays]
        else:
            results = results_for(body, operands)
        return builder.append(self, operands, {"callee": callee}, results).results

    def check(self, op: Op) -> None:
        body = op.attrs["callee"].body
        _require_alike(op.operands, body.params, "an argument")
        _require_alike(op.results, body.results, "a result")


class EffectfulCall(Call):
    """Calls a function that may print, raise or call Python."""

    effectful = True


class MapExamples(Call):
    """Calls `callee` for each of `size` examples, in any order, and stacks its results.

    The operands that are `mapped` have a leading axis of examples; all examples share the others.
    """

    def __call__(self, callee: Function, operands: Sequence[Value], **attrs: Any) -> list[Value]:
        renamed = dict(zip(callee.body.params, operands, strict=True))
        types = [retype(result.type, renamed) for result in callee.body.results]
        results = [Value(type.with_shape((attrs["size"], *type.shape))) for type in types]
        return current_builder().append(self, operands, {"callee": callee, **attrs}, results).results

    def check(self, op: Op) -> None:
        def example(value: Value, is_mapped: bool = True) -> Value:
            return Value(value.type.with_shape(value.shape[1:] if is_mapped else value.shape))

        body = op.attrs["callee"].body
        _require_alike(list(map(example, op.operands, op.attrs["mapped"])), body.params, "an argument")
        _require_alike(list(map(example, op.results)), body.results, "a result")


class MapTiles(MapExamples):
    """Calls `callee` for each of `size` tiles, in any order. Each gives its `tile_window` of every result."""

    def __call__(self, callee: Function, operands: Sequence[Value], **attrs: Any) -> list[Value]:
        results = results_for(callee.body, operands)
        return current_builder().append(self, operands, {"callee": callee, **attrs}, results).results

    def check(self, op: Op) -> None:
        body = op.attrs["callee"].body
        if not all(result.made_by(tile_window) for result in body.results):
            raise TypeError("each result of a tile should be a window")
        _require_alike(op.operands[1:], body.params[1:], "an argument")
        _require_alike(op.results, body.results, "a result")


class TileWindow(Primitive):
    """Is `x` at `starts` within a tensor of `shape`, whose other elements are the other tiles' to give."""

    folds = shareable = False

    def infer(self, x: TensorType, *, starts: Shape, shape: Shape) -> TensorType:
        return x.with_shape(shape)

    def evaluate(self, x: Array, *, starts: Axes, shape: Axes) -> Array:
        steps = (1,) * x.ndim
        return p.write_slice.evaluate(np.zeros(shape, x.dtype), x, starts=starts, steps=steps, accumulate=False)


# A rule gives the cotangents of the inputs, from the inputs, the outputs and the outputs' cotangents.
GradientRule = Callable[[Sequence[Value], Sequence[Value], Sequence[Value]], Sequence[Value | None]]


class CustomGradient(Operator):
    """Passes `outputs` through, and in reverse mode sends their cotangents to `inputs` by `rule` alone."""

    def __call__(self, inputs: Sequence[Value], outputs: Sequence[Value], rule: GradientRule) -> list[Value]:
        builder = current_builder()
        results = [Value(output.type, output.name, output.data if builder.evaluates else None) for output in outputs]
        return builder.append(self, [*inputs, *outputs], {"rule": rule}, results).results

    def split(self, op: Op) -> tuple[tuple[Value, ...], tuple[Value, ...]]:
        """Returns the inputs and the outputs."""
        count = len(op.operands) - len(op.results)
        return op.operands[:count], op.operands[count:]

    def check(self, op: Op) -> None:
        _require_alike(op.results, self.split(op)[1], "a result")


custom_gradient = CustomGradient("custom_gradient")
cond = Cond("cond")
loop = Loop("loop")
call = Call("call")
map_examples = MapExamples("map")
map_tiles = MapTiles("map_tiles")
tile_window = TileWindow("tile_window")
effectful_call = EffectfulCall("effectful_call")


def branch(
    condition: Value, if_true: Callable[[], Sequence[Value]], if_false: Callable[[], Sequence[Value]]
) -> list[Value]:
    """Emits a `cond` whose arms are built by calling the two functions. A known condition calls only one."""
    if condition.data is not None:
        return list(if_true() if condition.data else if_false())
    arms = Block(), Block()
    for arm, build in zip(arms, (if_true, if_false), strict=True):
        with current_builder().inside(arm):
            arm.results = list(build())
    return cond(condition, *arms)


# A step takes an iteration's index and carries.
Step = Callable[[Value, list[Value]], Sequence[Value]]


def repeat(trip_count: Dim, initials: Sequence[Value], step: Step) -> list[Value]:
    """Emits a counted loop, and returns its finals and stacks. `step` gives the next carries, then any rows."""
    return repeat_while(trip_count, initials, lambda index, carries: [p.scalar(True, bool_), *step(index, carries)])


def repeat_while(limit: Dim, initials: Sequence[Value], step: Step) -> list[Value]:
    """Works like `repeat`, but `step` first gives whether to go on. In eager mode it runs now, and keeps no rows."""
    if current_builder().evaluates:
        carries = list(initials)
        for iteration in range(cast("int", limit)):
            proceed, *carries = step(p.scalar(iteration, int64), carries)
            if not known_data(proceed):
                break
        return carries
    body = Block([Value(INDEX, "iteration"), *(Value(initial.type, initial.name) for initial in initials)])
    with current_builder().inside(body):
        body.results = list(step(body.params[0], body.params[1:]))
    return loop(p.dim_value(limit), p.scalar(True, bool_), initials, body).results[1:]
