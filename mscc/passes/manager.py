"""The pass manager. It runs each pass on every function, removes dead code, and verifies the result.

Passes work in place on a private copy of the program, so none of them deals with callees. `rewrite`,
`expand_operations` and `Block.blocks` take a pass through a function's regions.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from mscc.ir import Block, Entry, Function, InvalidIR, Op, verify
from mscc.machine.target import Target, WholeProgram
from mscc.passes.complex_lowering import lower_complex
from mscc.passes.simplify import Simplifier, simplified_copies
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import rewrite


def optimize(entries: Sequence[Entry], target: Target) -> list[Entry]:
    copies = simplified_copies([entry.function for entry in entries], target.unexpanded)
    entries = [replace(entry, function=remove_dead_code(copy)) for entry, copy in zip(entries, copies, strict=True)]
    entries = [lower_complex(entry) for entry in entries]
    for each in target.passes:
        if isinstance(each, WholeProgram):
            for entry in entries if each.run(entries, target) else ():
                remove_dead_code(entry.function)
        else:
            for unit in with_callees(entries):
                if each(unit, target):
                    remove_dead_code(unit.function)
        if os.environ.get("MSCC_VERIFY_IR"):
            _verify_after((each.run if isinstance(each, WholeProgram) else each).__name__, entries)
    return entries


def _verify_after(name: str, entries: Sequence[Entry]) -> None:
    try:
        for unit in with_callees(entries):
            verify(unit.function)
    except InvalidIR as error:
        raise InvalidIR(f"after the pass {name}: {error}") from error


def with_callees(entries: Sequence[Entry]) -> list[Entry]:
    """Returns the entries, and then an Entry for each function that they call or derive a weight with."""
    derivations = [weight.derivation for entry in entries for weight in entry.weights if weight.derivation]
    formulas = {derivation.formula: derivation.function for derivation in reversed(derivations)}
    callees = [callee for entry in entries for callee in entry.function.reachable()[1:]]
    callees += (each for function in reversed(formulas.values()) for each in function.reachable())
    return [*entries, *(Entry(callee, 0, [], [], keeps_derived=False) for callee in dict.fromkeys(callees))]


def simplify(unit: Entry, target: Target) -> bool:
    return rewrite(unit.function, Simplifier())


def expand_operations(function: Function, expansion: Callable[[Op], list[Op]]) -> bool:
    """Puts `expansion(op)` in the place of each operation, its regions' first. Tells whether any list was new."""
    changed = False

    def expand(block: Block) -> None:
        nonlocal changed
        ops: list[Op] = []
        for op in block.ops:
            for region in op.regions:
                expand(region)
            ops += expansion(op)
        changed, block.ops = changed or ops != block.ops, ops

    expand(function.body)
    return changed
