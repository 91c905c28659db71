"""IR to IR: folding, sharing, hoisting and dead code. The order is fixed, and each pass takes linear time."""

import os
from dataclasses import replace

from mscc.ir import Entry, Function, verify
from mscc.passes.hoist import hoist_invariants
from mscc.passes.simplify import simplify
from mscc.transforms.dead_code import remove_dead_code

__all__ = ["optimize", "optimize_function"]

# `simplify` copies, and the others work in place. The second round shares what hoisting brought together.
_PASSES = (simplify, remove_dead_code, hoist_invariants, simplify, remove_dead_code)


def optimize_function(function: Function) -> Function:
    for run in _PASSES:
        function = run(function)
        if os.environ.get("MSCC_VERIFY_IR"):
            verify(function)
    return function


def optimize(entry: Entry) -> Entry:
    return replace(entry, function=optimize_function(entry.function))
