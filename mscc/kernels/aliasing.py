"""Finds the arguments that a callee can update in place: input-output aliasing.

    def f(cache, k): return write_slice(cache, k)         def f(k, cache_out): cache_out[...] = k
    new = f(cache, k)                                     new = copy(cache); f(k, new)

The caller's memory plan removes its copy if nothing needs the old contents. Any pairing of a parameter with a result
of its type gives right answers, so this only has to guess well.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mscc import primitives as p
from mscc.ir import Entry, Function, Value
from mscc.kernels import undo
from mscc.kernels.write_backs import WRITES
from mscc.transforms.dataflow import flows, reach


def _may_restart(function: Function) -> bool:
    """Tell whether it runs in a GPU kernel that takes memory after it has begun.

    If that runs out, the kernel is launched again with more, and must find its arguments as they were.
    """
    return function.team is not None and any(
        "callee" in op.attrs
        or (isinstance(op.operator, p.Routine) and op.operator.allocates)
        or not all(result.type.is_static for result in op.results)
        for op in function.body.walk()
    )


class Aliases:
    """Pairs the results and parameters of each function that these entries call."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        functions = dict.fromkeys(function for entry in entries for function in entry.function.reachable())
        maps = (op for function in functions for op in function.body.walk() if op.operator is p.map_examples)
        derivations = (weight.derivation for entry in entries for weight in entry.weights if weight.derivation)
        # An entry's arguments are its caller's, a derivation's are weights, and the examples of a map may share theirs.
        excluded = [each.function for each in entries]
        excluded += (each.function for each in derivations)
        excluded += (op.attrs["callee"] for op in maps)
        excluded += filter(_may_restart, functions)
        self._found: dict[Function, dict[int, int]] = {function: {} for function in excluded}

    def of(self, function: Function) -> dict[int, int]:
        """Return the position of each result that is a parameter updated in place, with that parameter's position."""
        if function not in self._found:
            self._found[function] = {}  # A recursive call finds this, and the path that ends the recursion decides.
            self._found[function] = self._pair(function)
        return self._found[function]

    def _pair(self, function: Function) -> dict[int, int]:
        body, pairs = function.body, dict[int, int]()
        ops = (op for each in function.reachable() for op in each.body.walk())
        written_sizes = {op.result.type.size for op in ops if op.operator in WRITES}
        edges = list(self._edges(function)) if written_sizes else []
        for position, param in enumerate(body.params):
            size = param.type.size
            is_large = isinstance(size, int) and size > 1 and size * param.dtype.itemsize >= undo.MIN_LOGGED_BYTES
            if is_large and param.type.is_static and size in written_sizes:
                versions = reach([param], edges)
                results = (at for at, x in enumerate(body.results) if x in versions and x.type == param.type)
                if (result := next((at for at in results if at not in pairs), None)) is not None:
                    pairs[result] = position
        return dict(sorted(pairs.items()))

    def _edges(self, function: Function) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
        """Yield the flows from a tensor to its later versions."""
        for sources, targets in flows(function.body.ops):
            op = targets[0].op if targets else None
            if op is None or op.regions:
                yield sources, targets
            elif op.operator in (*WRITES, p.reshape, p.permute):
                yield sources[:1], targets
            elif isinstance(op.operator, p.Call):
                yield from (([sources[param]], [targets[at]]) for at, param in self.of(op.attrs["callee"]).items())
