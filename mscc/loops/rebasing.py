"""Moves a constant offset from a kernel to its launch, where that is how it differs from others of its kind.

    void f(float* cache)   { cache[col] = ... }           f(cache)
    void f_2(float* cache) { cache[col + 512] = ... }     f_2(cache + 512), and f_2 now folds into f

So layers that each take their own slice of one tensor, such as a cache or a stack of weights, still compile once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from mscc.ir.dims import terms_of
from mscc.loops.host import GridLaunch
from mscc.loops.ir import Address, Launch, Load, Procedure, Var, rewrite, walk
from mscc.loops.module import Module

_ACCESSES = (Load, Address)


def rebase_pointers(module: Module) -> None:
    launches: dict[Procedure, list[Launch | GridLaunch]] = defaultdict(list)
    for node in walk([driver.body for driver in module.drivers]):
        if isinstance(node, Launch | GridLaunch):
            launches[node.kernel].append(node)
    kinds: dict[Hashable, list[Procedure]] = defaultdict(list)
    for kernel in launches:
        kinds[kernel.name, kernel.summary, tuple(param.pointer for param in kernel.params)].append(kernel)

    for kernels in (kernels for kernels in kinds.values() if len(kernels) > 1):
        shifts: dict[Procedure, dict[int, int]] = defaultdict(dict)
        for position, column in enumerate(zip(*map(_least_offsets, kernels), strict=True)):
            if None not in column and len(set(column)) > 1:
                base = min(column)
                for kernel, offset in zip(kernels, column, strict=True):
                    shifts[kernel][position] = offset - base
        for kernel, own in shifts.items():
            _rebase(kernel, launches[kernel], own)


def _least_offsets(kernel: Procedure) -> list[int | None]:
    """Return for each parameter the least constant term of its indices, or None if it is used in another way."""
    constants: dict[Var, list[int]] = defaultdict(list)
    nodes = walk(kernel.body)
    mentions = Counter([node for node in nodes if isinstance(node, Var)])
    for node in nodes:
        if isinstance(node, _ACCESSES):
            pointer, index = (node.source, node.index) if isinstance(node, Load) else (node.target, node.offset)
            constants[pointer].append(dict(terms_of(index)).get((), 0))
    return [min(constants[x], default=None) if len(constants[x]) == mentions[x] else None for x in kernel.params]


def _rebase(kernel: Procedure, launches: list[Launch | GridLaunch], shifts: dict[int, int]) -> None:
    by_pointer = {kernel.params[position]: shift for position, shift in shifts.items()}

    def shifted(node: Any) -> Load | Address | None:
        if isinstance(node, Load):
            return Load(node.source, node.index - by_pointer.get(node.source, 0))
        return Address(node.target, node.offset - by_pointer.get(node.target, 0)) if isinstance(node, Address) else None

    kernel.body = rewrite(kernel.body, shifted)
    for launch in launches:
        for position, shift in shifts.items():
            old = launch.arguments[position]
            assert isinstance(old, Var | Address)
            target, offset = (old, 0) if isinstance(old, Var) else (old.target, old.offset)
            launch.arguments[position] = Address(target, offset + shift)
