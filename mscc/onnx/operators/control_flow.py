"""`If`, `Loop` and `Scan`. Each is the Python statement that it stands for, and is staged as a user's would be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir import Dim
from mscc.ir.dtypes import float32, int64
from mscc.onnx.graph import Declaration, Graph
from mscc.onnx.operators.sequences import Stacked, rows_of
from mscc.onnx.table import Subgraph, dims, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.operands import read
from mscc.staging.objects.source import interpreted
from mscc.tensors.scalarize import scalar_in
from mscc.tensors.shapes import as_axis, require_equal
from mscc.tensors.tensor import Tensor, as_number, number_of_dim, only_element, wrap
from mscc.tensors.trace import invoke

# Takes an iteration's number and its carries. Gives whether to go on, the next carries, and a row for each stack.
Step = Callable[[Any, tuple[Any, ...]], tuple[Any, tuple[Any, ...], tuple[Tensor, ...]]]
# A loop that builds a sequence in up to this many iterations is unrolled, so that the items may differ in shape.
_MAX_UNROLLED = 64


def _truth(condition: Tensor) -> Any:
    """Returns a bool: a real one where constants or the ranges of sizes decide it."""
    value = only_element(read(condition))
    return as_number(value if value.data is not None else scalar_in(value))


def _settled(values: Any, what: str) -> list[Any]:
    def is_settled(value: Any) -> bool:
        return all(map(is_settled, value)) if isinstance(value, tuple) else isinstance(value, Tensor | None)

    if not is_settled(values):
        raise NotImplementedError(
            f"{what} differ in rank, dtype or length, depending on what is known only at run time; "
            "if that is a size of an input, fix it"
        )
    return list(values)


@interpreted
def _either(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    return if_true() if condition else if_false()


@rule("If")
def _if(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Any]:
    holds = _truth(condition)
    if isinstance(holds, bool):
        return (then_branch if holds else else_branch).run()
    results = invoke(_either, holds, lambda: tuple(then_branch.run()), lambda: tuple(else_branch.run()))
    return _settled(results, "the results of the two branches")


@interpreted
def _repeat(step: Step, limit: Any, proceed: Any, carries: Any, stackers: Sequence[Callable[[Any], Tensor]]) -> Any:
    stacks: list[list[Tensor]] = [[] for _ in stackers]
    if limit is None:
        index = 0
        while proceed:
            proceed, carries, rows = step(index, carries)
            for at in range(len(stacks)):
                stacks[at].append(rows[at])
            index += 1
    elif proceed:
        for index in range(limit):
            proceed, carries, rows = step(index, carries)
            for at in range(len(stacks)):
                stacks[at].append(rows[at])
            if not proceed:
                break
    return carries, tuple([stackers[at](stacks[at]) for at in range(len(stacks))])


def _stacker(declared: Declaration) -> Callable[[Any], Tensor]:
    def stack(rows: Any) -> Tensor:
        if type(rows) is not list or rows:
            return ops.stack(rows)
        sizes = (size if isinstance(size, int) else 0 for size in declared.shape or ())
        return ops.zeros((0, *sizes), declared.dtype or float32)

    vars(stack)["takes_run_time_list"] = True
    return stack


def _as_declared(row: Tensor, declared: Declaration) -> Tensor:
    """Rows must all have one shape, which the file may state where the arithmetic on sizes does not show it."""
    own = dims_of(row)
    if declared.shape is None or len(declared.shape) != len(own):
        return row
    pairs = zip(own, declared.shape, strict=True)
    shape = tuple(given if isinstance(given, int) and not isinstance(size, int) else size for size, given in pairs)
    for size, wanted in zip(own, shape, strict=True):
        require_equal(size, wanted, "a row of shape ", own, " is declared to have shape ", shape)
    return reshaped(row, shape)


def _iterate(step: Step, limit: Dim | None, proceed: Any, carries: Sequence[Any], rows: Sequence[Declaration]) -> Any:
    count = None if limit is None else number_of_dim(limit)
    finals, stacks = invoke(_repeat, step, count, proceed, tuple(carries), tuple(map(_stacker, rows)))
    return _settled(finals, "the values that this loop carries"), _settled(stacks, "the rows of this loop")


def _only_appends(body: Graph, at: int) -> bool:
    """Tells whether the body does nothing with its carry number `at` but add to its end."""
    name, wanted = body.inputs[2 + at].name, body.outputs[1 + at].name
    while name != wanted:
        readers = [node for node in body.nodes if name in node.reads()]
        if len(readers) != 1 or readers[0].op_type != "SequenceInsert" or any(readers[0].inputs[2:]):
            return False
        name = readers[0].outputs[0]
    return name != body.inputs[2 + at].name and not any(name in node.reads() for node in body.nodes)


@rule("Loop")
def _loop(trip_count: Tensor | None, condition: Tensor | None = None, *initials: Any, body: Subgraph) -> list[Any]:
    (limit,), count = dims(trip_count) or [p.NO_LIMIT], len(initials)
    is_short = isinstance(limit, int) and limit <= _MAX_UNROLLED
    # A sequence that only grows starts each iteration empty, and what it gets is stacked as a scan output is.
    growing = [at for at in range(count) if not is_short and _only_appends(body.graph, at)]

    def step(index: Any, carries: tuple[Any, ...]) -> Any:
        proceed, *results = body.run(ops.cast(index, int64), Tensor(True), *carries)
        added = [ops.stack(results[at]) for at in growing]
        following = tuple(() if at in growing else each for at, each in enumerate(results[:count]))
        return (
            _truth(proceed),  # As in ONNX Runtime, this counts even if the node is given no first condition.
            following,
            (*added, *map(_as_declared, results[count:], rows[len(added) :])),
        )

    carries = [() if at in growing else each for at, each in enumerate(initials)]
    rows = [*(Declaration("", None, (0,)) for _ in growing), *body.graph.outputs[1 + count :]]
    bound = None if limit == p.NO_LIMIT else limit
    finals, stacks = _iterate(step, bound, condition is None or _truth(condition), carries, rows)
    for at, stack in zip(growing, stacks, strict=False):
        added = stack.flatten(start_dim=0, end_dim=1)
        finals[at] = Stacked(ops.cat([rows_of(initials[at]), added]) if initials[at] else added)
    return [*finals, *stacks[len(growing) :]]


@rule("Scan", since=9)
def _scan(
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    count, inputs = len(operands) - num_scan_inputs, []
    for at, x in enumerate(operands[count:]):
        rows = p.move_axis(read(x), as_axis(scan_input_axes[at] if scan_input_axes else 0, x.ndim), 0)
        inputs.append(wrap(p.flip(rows, 0) if scan_input_directions and scan_input_directions[at] else rows))
    lengths = tuple(dims_of(x)[0] for x in inputs)
    for length in lengths:
        require_equal(length, lengths[0], "the inputs of a scan must have one length, not ", lengths)

    def step(index: Any, carries: tuple[Any, ...]) -> Any:
        results = body.run(*carries, *(x[index] for x in inputs))
        return True, tuple(results[:count]), tuple(results[count:])

    results, stacks = _iterate(step, lengths[0], True, operands[:count], body.graph.outputs[count:])
    for at, stack in enumerate(stacks):
        ordered = stack[::-1] if scan_output_directions and scan_output_directions[at] else stack
        results.append(ops.moveaxis(ordered, 0, scan_output_axes[at] if scan_output_axes else 0))
    return list(results)
