"""IR to IR: folding, sharing, hoisting, dead code, layout, and the grain of the work. The order is fixed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from mscc.ir import Device, Entry, Function, verify
from mscc.passes.carry_over import carry_functions_over
from mscc.passes.contract import contract_outer_products
from mscc.passes.layout import assign_layouts
from mscc.passes.licm import hoist_invariants
from mscc.passes.overlap import start_collectives_early
from mscc.passes.recompute import recompute_outer_operations
from mscc.passes.simplify import simplify
from mscc.passes.sink import sink_products
from mscc.passes.spread import spread_work
from mscc.passes.tiling import form_pipelines
from mscc.transforms.dead_code import remove_dead_code

__all__ = ["optimize", "optimize_function"]

# `simplify` copies, and the others work in place. The second round shares what hoisting brought together.
_PASSES = (simplify, remove_dead_code, hoist_invariants, simplify, remove_dead_code)


def _verify(function: Function) -> None:
    if os.environ.get("MSCC_VERIFY_IR"):
        verify(function)


def optimize_function(function: Function) -> Function:
    for run in _PASSES:
        function = run(function)
        _verify(function)
    return function


def optimize(entry: Entry, target: Device = Device.CPU, extra: Sequence[Callable[[Entry], None]] = ()) -> Entry:
    entry = replace(entry, function=optimize_function(entry.function))
    for run in (sink_products, contract_outer_products, assign_layouts):
        entry.function = remove_dead_code(run(entry.function))
    if target is Device.GPU:
        entry.function = remove_dead_code(spread_work(simplify(entry.function)))
        for change in extra:
            change(entry)
    else:
        entry.function = optimize_function(carry_functions_over(form_pipelines(entry.function)))
    remove_dead_code(recompute_outer_operations(entry.function))
    _verify(start_collectives_early(entry.function))
    return entry
