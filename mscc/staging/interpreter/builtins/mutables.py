"""Inside compiled code, `mutable` makes run-time values of constants, as it does of a call's arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir.tree import is_container, leaves
from mscc.staging.arguments import mutable
from mscc.staging.interpreter.builtins.registry import handles
from mscc.staging.objects.nesting import MAX_NESTING, contained
from mscc.staging.objects.patterns import Fixed, number_type
from mscc.staging.objects.stand_ins import Rows
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import has_rows, row_pattern, stack_rows
from mscc.tensors.tensor import Tensor, as_number

if TYPE_CHECKING:
    from mscc.staging.interpreter import Interpreter


def _as_variable(stage: Stage, item: Any) -> Any:
    """The passes see through `identity`, so this costs nothing at run time."""
    if isinstance(item, Tensor):
        if type(item) is Tensor and (value := stage.read(item)).data is not None:
            stage.rename(item, p.identity(value))
    elif (dtype := number_type(item)) is not None:
        return as_number(p.identity(p.scalar(item, dtype)))
    return item


def _as_rows(stage: Stage, items: Any) -> Rows | None:
    """Stack the items, if they are alike, under a count that is no constant."""
    if (pattern := row_pattern(stage, items)) is None:
        return None
    rows = stack_rows(stage, items, pattern.opened or pattern if isinstance(pattern, Fixed) else pattern)
    count = p.identity(p.dim_value(rows.count))
    stage.ranges[count] = 0, None
    return Rows(rows.pattern, count.dim, [p.slice_axis(each, 0, 0, count.dim) for each in rows.columns], None)


@handles(mutable)
def _mutable(interp: Interpreter, input_data: Any, dynamic_len: Any = False) -> Any:
    stage = interp.stage
    for thing in contained(input_data, MAX_NESTING):
        interp.heap.guard_contents(thing)
    if has_rows(input_data):
        return stage.local_copy(input_data)
    if not all(isinstance(each, Tensor) or type(each) in (bool, int, float) for each in leaves(input_data)):
        return NotImplemented
    if stage.hints.fixes_mutables:
        return stage.local_copy(input_data)
    stage.inputs.opens_mutables = True
    is_sequence = is_container(input_data) and not (isinstance(input_data, dict) or hasattr(input_data, "_fields"))
    if dynamic_len and is_sequence and (rows := _as_rows(stage, input_data)) is not None:
        return (rows,) if isinstance(input_data, tuple) else stage.allocated([rows])
    return stage.local_copy(input_data, lambda item: _as_variable(stage, item))
