"""Gives every tensor of run-time size a fixed place, and adds up the memory that the deepest call needs.

A model is a header, the state, and a stack: the frames of the calls under way, and above them the scratch of one step.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mscc.codegen.freestanding.bounds import BoundingWalk, span_of
from mscc.codegen.needs import UNKNOWN, Interval, Need, Size
from mscc.ir.ranges import upper_bound
from mscc.loops import Module, host, ir
from mscc.loops.folding import Folding
from mscc.targets.freestanding.refusals import refusal

# These are `kAlignment` and `kHeaderBytes` in the runtime.
ALIGNMENT, HEADER_BYTES = 8, 48
# Each offset has 32 bits.
MAX_BYTES = 1 << 30


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def place_memory(module: Module) -> int:
    """Moves the slots of each driver into its arena, and returns the bytes of the stack."""
    planner = _Planner(module)
    entries = [(number, planner.needs_of(number)) for number in range(module.entry_count)]
    for number, needs in entries:
        planner.measure_slots(number, needs)
    planner.move_slots()
    return max(planner.stack_bytes(number, needs) for number, needs in entries)


class _Planner:
    def __init__(self, module: Module) -> None:
        self._module, self._folding = module, Folding(module)
        # Equal drivers are one function, whose slots must suit all their calls.
        self._capacities: dict[int, dict[int, int]] = defaultdict(dict)

    def needs_of(self, entry: int) -> list[Need]:
        walk = BoundingWalk(self._folding, {}, [entry])
        bounds = {dim: upper_bound(dim.dim) for dim in self._module.drivers[entry].dims}
        return walk.run({dim: walk.interval("up_to", dim.name if x is None else x) for dim, x in bounds.items()})

    def _bound(self, size: Size, need: Need) -> int:
        most = span_of(size).high
        if most == math.inf:
            problem = "a freestanding library must know its memory beforehand, and nothing bounds what this needs"
            raise refusal(problem, need.location, self._remedy(size))
        return aligned(int(max(most, 0)))

    def _causes(self, size: Size) -> Iterator[str]:
        if isinstance(size, str):
            yield size
        elif isinstance(size, Interval) and math.inf in map(abs, span_of(size)):
            yield from (name for each in size.arguments for name in self._causes(each))

    def _remedy(self, size: Size) -> str:
        if dims := sorted(set(self._causes(size)) - {UNKNOWN}):
            return f"Bound the size in --entry, as in {' and '.join(f'`{name}<=16`' for name in dims)}."
        statements = (each for driver in self._module.drivers for each in ir.all_statements(driver.body))
        has_open_loop = any(isinstance(each, ir.While) and each.limit is None for each in statements)
        other = "the size or the count that comes from data, as in `min(n, 100)`."
        return f"Bound the `while` loop with --max-trips N, or cap {other}" if has_open_loop else f"Cap {other}"

    def measure_slots(self, driver: int, needs: Sequence[Need]) -> None:
        own = self._capacities[self._folding.representative(driver)]
        for need in needs:
            if need.function == "room.unbounded":
                remedy = "Write it as a loop, with a tensor of fixed size for what it must remember."
                raise refusal("a freestanding library cannot bound the memory of a recursion", need.location, remedy)
            if need.function == "room.slot":
                slot, size, _ = need.arguments
                assert isinstance(slot, int)
                own[slot] = max(own.get(slot, 0), self._bound(size, need))
            elif need.callee is not None:
                self.measure_slots(need.callee, need.inner)

    def move_slots(self) -> None:
        for number, driver in enumerate(self._module.drivers):
            capacities = self._capacities[self._folding.representative(number)]
            starts = list(itertools.accumulate(capacities.values(), initial=driver.storage.arena_bytes))
            driver.storage.arena_bytes, driver.storage.slot_count = starts.pop(), 0
            driver.body = _placed(driver.body, dict(zip(capacities, starts, strict=True)), capacities)

    def stack_bytes(self, driver: int, needs: Sequence[Need]) -> int:
        scratch = (self._bound(need.arguments[0], need) for need in needs if need.function == "room.scratch")
        calls = (self.stack_bytes(need.callee, need.inner) for need in needs if need.callee is not None)
        return self._module.drivers[driver].storage.arena_bytes + max([0, *scratch, *calls])


def _placed(body: list[ir.Statement], offsets: dict[int, int], capacities: dict[int, int]) -> list[ir.Statement]:
    placed: list[ir.Statement] = []
    for statement in body:
        if isinstance(statement, host.Reserve):
            slot, dtype = statement.slot, statement.pointer.dtype
            sizes = capacities[slot], dtype.itemsize, *statement.shape
            placed.append(host.Try("check_room", [*map(ir.Index, sizes)], header="core/model"))
            placed.append(
                ir.Assign(statement.pointer, ir.Apply("frame.at", (ir.Index(offsets[slot]),), dtype, (dtype,)))
            )
        else:
            placed.append(ir.map_blocks(statement, lambda block: _placed(block, offsets, capacities)))
    return placed
