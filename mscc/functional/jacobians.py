"""This module computes VJPs and JVPs, and the whole Jacobian as vmap of those."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from mscc import primitives as p
from mscc.functional.forward_pass import recorded_call
from mscc.functional.grad import Function, as_positions, as_weights, require_arguments
from mscc.functional.recorded import Recorded, as_tuple, fitted_all, values_of
from mscc.functional.subprograms import always_staged, stage_block
from mscc.functional.tape import recording
from mscc.ir import Value
from mscc.ir.tree import map_tree
from mscc.tensors.tensor import Tensor
from mscc.transforms import batch_block, pull_back, push_forward


def _aux(call: Recorded, has_aux: bool) -> tuple[Any, ...]:
    return (call.result[1] if len(call.result) == 2 else tuple(call.result[1:]),) if has_aux else ()


def vjp(fn: Function, *inputs: Any, weights: Any = None, has_aux: bool = False) -> tuple[Any, ...]:
    """`(result, pullback)`, and with `has_aux` then the other outputs.

    `pullback(*cotangents)` gives a tuple with the gradient of each input; with `weights`, that and their gradients.
    """
    weight_list, positions = as_weights(weights), range(len(inputs))
    with recorded_call(fn, inputs, {}, positions, weight_list, has_aux=has_aux) as call:
        pass

    def pullback(*cotangents: Any) -> Any:
        with recording():
            found = call.pull_back(cotangents)
            by_input = tuple(call.by_input(found, position) for position in positions)
            by_weight = tuple(call.by_weight(found, weight) for weight in weight_list)
        return by_input if weights is None else (by_input, by_weight[0] if isinstance(weights, Tensor) else by_weight)

    return call.result[0] if has_aux else call.result, pullback, *_aux(call, has_aux)


def jvp(fn: Function, inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(result, its derivative in the direction v)`, and with `has_aux` then the other outputs.

    `inputs` is one tensor, or a tuple with each argument; `v` is nested likewise.
    """
    args = as_tuple(inputs)
    with recording():
        call = Recorded.of_call(fn, args, {}, range(len(args)), has_aux=has_aux)
        tangents = call.push_forward(fitted_all(v, list(call.inputs.values()), "v"))
    return call.result[0] if has_aux else call.result, tangents, *_aux(call, has_aux)


def linearize(fn: Function, inputs: Any) -> tuple[Any, Function]:
    """`(result, a function that gives its derivative in a direction)`. `fn` runs once, however often that is called."""
    args = as_tuple(inputs)
    with recording():
        call = Recorded.of_call(fn, args, {}, range(len(args)))

    def along(v: Any) -> Any:
        with recording():
            return call.push_forward(fitted_all(v, list(call.inputs.values()), "v"))

    return call.result, along


def _over_basis(along: Value, product: Callable[[Value], list[Value]]) -> list[Value]:
    """Return `product` of each unit vector shaped like `along`. Each result has the axes of `along` in front."""
    size = along.type.size
    is_diagonal = p.equal(p.positions((size, size), 0), p.positions((size, size), 1))
    basis = p.reshape(p.cast(is_diagonal, dtype=along.dtype), shape=(size, *along.shape))
    unit = Value(along.type, "unit")
    staged = stage_block(lambda: product(unit))
    products = batch_block(staged.block, size, {unit: p.jacobian_seed(basis)})
    rows = [p.jacobian_end(x) if is_mapped else p.repeat_leading(x, size) for x, is_mapped in products]
    return [p.reshape(row, shape=(*along.shape, *row.shape[1:])) for row in rows[: len(staged.outputs)]]


def _times_i(unit: Value) -> Value:
    return p.make_complex(p.zeros(unit.type.with_dtype(unit.dtype.real)), p.real_part(unit))


def _from_sweeps(first: Value, second: Value) -> Value:
    """Return the complex tensor whose two parts are the real parts of what two sweeps gave."""
    return p.make_complex(*(p.real_part(p.cast(x, dtype=x.dtype.complex)) for x in (first, second)))


def _by_rows(call: Recorded, variables: list[Value], outputs: list[Value]) -> list[list[Value]]:
    def row(y: Value, unit: Value) -> list[Value]:
        found = pull_back(call.ops, variables, [y], [unit])
        if not y.dtype.is_complex:
            return found
        # That was the gradient of the real part alone.
        return list(map(_from_sweeps, found, pull_back(call.ops, variables, [y], [_times_i(unit)])))

    return [_over_basis(y, partial(row, y)) for y in outputs]


def _by_columns(call: Recorded, variables: list[Value], outputs: list[Value]) -> list[list[Value]]:
    def column(x: Value, unit: Value) -> list[Value]:
        found = push_forward(call.ops, [x], [unit], outputs)
        if not x.dtype.is_complex or all(y.dtype.is_complex for y in outputs):
            return found
        # A real output gets its gradient, which has the derivative by the imaginary part too.
        pairs = zip(found, push_forward(call.ops, [x], [_times_i(unit)], outputs), strict=True)
        return [first if first.dtype.is_complex else _from_sweeps(first, second) for first, second in pairs]

    columns = [_over_basis(x, partial(column, x)) for x in variables]

    def output_first(block: Value, rank: int) -> Value:
        return p.permute(block, axes=(*range(rank, block.rank), *range(rank)))

    return [
        [output_first(c[at], x.rank) for c, x in zip(columns, variables, strict=True)] for at in range(len(outputs))
    ]


def _jacobian(blocks: Callable[..., list[list[Value]]], fn: Function, grad_position: Any, has_aux: bool) -> Function:
    positions = as_positions(grad_position)

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        require_arguments(positions, (*args, *kwargs.values()))
        call = Recorded.of_call(fn, args, kwargs, positions, has_aux=has_aux)
        variables = values_of(list(call.inputs.values()))
        rows = iter(blocks(call, variables, values_of(call.outputs)))

        def by_inputs(output: Any) -> Any:
            if not isinstance(output, Value):
                return ()
            found = dict(zip(variables, next(rows), strict=True))
            parts = tuple(call.by_input(found, position) for position in positions)
            return parts[0] if len(parts) == 1 else parts

        result = map_tree(by_inputs, call.outputs)
        return (result, *_aux(call, True)) if has_aux else result

    return always_staged(jacobian, fn)


def jacrev(fn: Function, grad_position: Any = 0, has_aux: bool = False) -> Function:
    """A function that gives the Jacobian, with the output's axes first. Its cost grows with the outputs."""
    return _jacobian(_by_rows, fn, grad_position, has_aux)


def jacfwd(fn: Function, grad_position: Any = 0, has_aux: bool = False) -> Function:
    """Like `jacrev`, but in forward mode, so its cost grows with the inputs."""
    return _jacobian(_by_columns, fn, grad_position, has_aux)
