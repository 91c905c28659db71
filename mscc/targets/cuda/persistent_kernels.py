"""Moves control flow into single GPU kernels. On the host, it would launch and wait on every iteration.

    trip_count, x, tape = loop(...)          y = call(@kernel, ...)      where @kernel has a `team`: one thread, one
    y = loop(trip_count, ... tape[i] ...)                                block or the grid runs all of it

A value whose size the kernel itself finds, as that of `tape`, cannot leave it. So the kernel reaches to the last
reader of such a value. A `map` of a small function gives each example a team.

A check of tensors is such control flow too: a kernel records its `raise`, so the host need not fetch the condition.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mscc import primitives as p
from mscc.ir import Block, Builder, Device, Dim, Entry, Function, Op, Value, building
from mscc.ir.nodes import values_in
from mscc.ir.ranges import exceeds, likely
from mscc.loops.host import GRID
from mscc.machine.cost import is_free, points
from mscc.machine.target import Target
from mscc.primitives.score_reductions import ReduceScores
from mscc.targets.cuda.nest import WARP
from mscc.targets.cuda.persistent_driver import TEAM_ROUTINES
from mscc.targets.cuda.shared_launches import MAX_ARGUMENTS
from mscc.transforms.dataflow import depending_on_data
from mscc.transforms.rewriter import Rewriter, copy_function

THREAD, BLOCK = 1, 256
# An operation may visit at most so many points: for a lone thread, for one of many, and for a block.
_LONE_THREAD_WORK, _THREAD_WORK, _BLOCK_WORK = 16, 256, 1 << 17
# Beyond this many points, a wait at each iteration costs little beside the kernels, which have better schedules.
_GRID_WORK = 1 << 22
# In a grid, one thread reduces or scatters at most so many elements in turn.
_MAX_SERIAL = 256
# A kernel can record so many numbers of a message, of at most this rank (`cuda/raising.h`).
_MAX_SHOWN, _MAX_SHOWN_RANK = 4, 8
# A team writes a tensor up to this many times larger only in part, or else copies it once or twice.
_HELD_PER_WORK = 64


def make_persistent(unit: Entry, target: Target) -> bool:
    function = unit.function
    data = depending_on_data(function.body, set(function.body.params[unit.dim_count :]))
    values = (*function.body.params, *(result for op in function.body.walk() for result in op.results))
    on_gpu = depending_on_data(function.body, [x for x in values if x in data and x.type.size != 1])
    _Outliner(function.name, data, on_gpu).visit(function.body)
    return True


def _work(op: Op) -> Dim:
    """Counts the points that one operation visits, apart from its regions."""
    if op.operator is p.csr_product:
        return points(op) * op.result.shape[1]
    return 1 if is_free(op) or not isinstance(op.operator, p.Primitive) else points(op)


def _everything_in(ops: Iterable[Op]) -> list[Op] | None:
    """Returns `ops` and all that their regions and callees hold, or None if that cannot run in a kernel."""
    found = [inner for op in ops for inner in Block(ops=[op]).walk()]
    for callee in dict.fromkeys(f for op in found if "callee" in op.attrs for f in op.attrs["callee"].reachable()):
        own = list(callee.body.walk())
        if any(callee in op.attrs["callee"].reachable() for op in own if "callee" in op.attrs):
            return None  # A thread's stack is too short for recursion.
        found += own
    return None if any(map(_needs_host, found)) else found


def _needs_host(op: Op) -> bool:
    if op.operator is p.fail:
        are_numbers = all(x.type.size == 1 and x.rank <= _MAX_SHOWN_RANK for x in op.operands)
        return not are_numbers or len(op.operands) > _MAX_SHOWN
    return op.operator.effectful or isinstance(op.operator, p.JobFact | ReduceScores) or op.device is Device.CPU


def _raises(op: Op) -> bool:
    return any(each.operator is p.fail for each in _everything_in([op]) or ())


def _suits_grid(op: Op) -> bool:
    """Tells whether the plain loops of a persistent kernel spread the operation over a grid's threads."""
    if "callee" in op.attrs or not all(result.type.is_static for result in op.results):
        return False
    if op.operator is p.scatter:
        return not any(exceeds(index.type.size, _MAX_SERIAL) for index in op.operands[2:])
    if not isinstance(op.operator, p.Reduction | p.Contraction):
        return True
    if isinstance(op.operator, p.Matmul):
        return not exceeds(_work(op), _BLOCK_WORK)
    sharers = 1
    if isinstance(op.operator, p.Reduction) and not op.operator.is_ordered(op.result.dtype):
        sharers = GRID if op.result.type.size == 1 else WARP if op.attrs["axes"] == (op.operands[0].rank - 1,) else 1
    return not exceeds(_work(op), _MAX_SERIAL * sharers * int(likely(op.result.type.size)))


def _needs_one_thread(op: Op) -> bool:
    """Tells whether a block's threads cannot divide the work: a routine's loop, or many writes into one number."""
    if isinstance(op.operator, p.Routine):
        return op.operator not in TEAM_ROUTINES
    is_write = op.operator in (p.scatter, p.write_slice, p.concat)
    return is_write and op.result.type.size == 1 and any(x.type.size != 1 for x in op.operands)


def _choose_team(ops: Iterable[Op], *, has_examples: bool, may_take_grid: bool = False) -> int | None:
    inner = _everything_in(ops)
    if inner is None:
        return None
    works = [_work(op) for op in inner]
    held = [x.type.size for op in inner if not is_free(op) for x in op.results]
    is_static = all(isinstance(work, int) for work in works)
    largest = max(
        [1, *(w for w in works if isinstance(w, int)), *(h // _HELD_PER_WORK for h in held if isinstance(h, int))]
    )
    if not (is_static or has_examples):
        return None
    if largest > _BLOCK_WORK:
        is_spread = may_take_grid and all(_suits_grid(op) and not _needs_one_thread(op) for op in inner)
        return GRID if is_spread and largest <= _GRID_WORK else None
    if is_static and largest <= (_THREAD_WORK if has_examples else _LONE_THREAD_WORK):
        return THREAD
    if any(map(_needs_one_thread, inner)):
        return THREAD if has_examples or largest <= _THREAD_WORK else None
    return BLOCK


class _ForTeam(Rewriter):
    """Copies code for a team. What makes no code is copied in too, so that it need not be passed in memory."""

    def __init__(self, team: int, key: object) -> None:
        super().__init__()
        self._team = team
        self._key = key

    def op(self, op: Op) -> Sequence[Value]:
        if op.operator is p.matmul:
            return [p.matmul.as_sum(*self.read_all(op.operands), **op.attrs)]
        return super().op(op)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        return super().call(op, _ForTeam(self._team, self._key).function(op.attrs["callee"]))

    def function(self, source: Function) -> Function:
        copy = copy_function(source, (self._key, self._team), self)
        copy.team = self._team
        return copy


class _Outliner:
    def __init__(self, name: str, data: set[Value], on_gpu: set[Value]) -> None:
        self._name = name
        self._data = data
        # These values come from whole tensors, so the host would have to wait for them.
        self._on_gpu = on_gpu

    def _is_worth_it(self, op: Op) -> bool:
        if op.operator is not p.cond:
            return op.operator is p.loop
        return op.operands[0] in (self._on_gpu if _raises(op) else self._data)

    def _waits_each_iteration(self, op: Op) -> bool:
        return op.operator is p.loop and op.regions[0].results[0] in self._on_gpu

    def visit(self, block: Block) -> None:
        last_use = {value: position for position, op in enumerate(block.ops) for value in op.uses()}
        last_use |= dict.fromkeys(block.results, len(block.ops))
        ops: list[Op] = []
        position = 0
        while position < len(block.ops):
            op = block.ops[position]
            if self._is_worth_it(op) and (outlined := self._outline(block.ops, position, last_use)):
                replacement, position = outlined
                ops += replacement
                continue
            if op.operator is p.map_examples and len(op.operands) + len(op.results) <= MAX_ARGUMENTS:
                if team := _choose_team([op], has_examples=True):
                    op.attrs["callee"] = _ForTeam(team, self).function(op.attrs["callee"])
            for region in op.regions:
                self.visit(region)
            ops.append(op)
            position += 1
        block.ops = ops

    def _outline(self, ops: list[Op], first: int, last_use: dict[Value, int]) -> tuple[list[Op], int] | None:
        """Returns what replaces the operations from `first` on, and where they end."""
        ahead: list[Op] = []
        inside: list[Op] = []
        made: dict[Value, None] = {}
        position, end, has_raised = first, first + 1, False
        while position < end <= len(ops):
            op, position = ops[position], position + 1
            is_movable = isinstance(op.operator, p.Primitive) and not (op.operator.may_fail or has_raised)
            if is_movable and not any(value in made for value in op.uses()):
                ahead.append(op)
                continue
            inside.append(op)
            has_raised = has_raised or _raises(op)
            made |= dict.fromkeys(op.results)
            sized_here = (x for x in op.results if any(size in made for size in values_in(x.shape)))
            end = max([end, *(last_use.get(x, 0) + 1 for x in sized_here)])
        may_take_grid = self._waits_each_iteration(ops[first])
        if end > len(ops) or not (team := _choose_team(inside, has_examples=False, may_take_grid=may_take_grid)):
            return None
        results = [value for value in made if last_use.get(value, 0) >= end]
        call = self._call(inside, results, team)
        return None if call is None else ([*ahead, call], end)

    def _call(self, ops: list[Op], results: list[Value], team: int) -> Op | None:
        free: dict[Op, None] = {}
        operands: dict[Value, None] = {}

        def capture(value: Value) -> None:
            if value.op is not None and is_free(value.op):
                if value.op not in free:
                    for used in value.op.uses():
                        capture(used)
                    free[value.op] = None
            elif value not in operands:
                for size in values_in(value.shape):
                    capture(size)
                operands[value] = None

        for value in Block([], ops, results).captures():
            capture(value)
        if len(operands) + len(results) > MAX_ARGUMENTS:
            return None
        function, rewriter = Function(f"{self._name}_{ops[0].operator.name}", team=team), _ForTeam(team, self)
        with building(Builder(function.body)):
            function.body.params = rewriter.fresh_params(list(operands))
            function.body.results = rewriter.inline(Block([], [*free, *ops], results))
        call = Op(
            p.effectful_call if any(map(_raises, ops)) else p.call,
            tuple(operands),
            {"callee": function},
            results,
            (),
            ops[0].location,
        )
        for result in results:
            result.op = call
        return call
