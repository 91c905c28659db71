"""Applies loop fission: a vector loop whose body is one long dependency chain becomes short loops over a tile.

A core overlaps the iterations of a loop only as far as its scheduler reaches, and two or three math functions in a row
fill that. In stages of one function each, the iterations that it sees are independent, and what passes between the
stages stays in L1.

    for col: y = exp(log(x) * s)        for tile: for way: t[way] = log(x) * s
                                                  for way: y = exp(t[way])
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from mscc import primitives as p
from mscc.ir.dtypes import float32, int64
from mscc.ir.ranges import exceeds
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Comment,
    Declare,
    Do,
    Expr,
    For,
    Index,
    Let,
    Load,
    Statement,
    Var,
    rewrite,
    variables_in,
    walk,
)
from mscc.machine.cost import latency
from mscc.machine.target import Target
from mscc.primitives.elementwise import FUNCTION

# A stage has at most this latency, in cycles.
_MAX_STAGE = 60
_TILE_VECTORS = 16
# With fewer, the iterations of a stage are too few to overlap.
_MIN_VECTORS = 4
_FUNCTIONS = {name: primitive for name, primitive in p.REGISTRY.items() if isinstance(primitive, p.Elementwise)}
_FAMILIES = {name: primitive.family for name, primitive in _FUNCTIONS.items()}
_FAMILY_SIZES = Counter(_FAMILIES.values())
_LATENCIES = {name: latency(primitive) for name, primitive in _FUNCTIONS.items()}


def _ready_at(value: Expr, times: dict[Var, int]) -> int:
    if isinstance(value, Apply):
        return _LATENCIES.get(value.function, 0) + max((_ready_at(each, times) for each in value.arguments), default=0)
    return times.get(value, 0) if isinstance(value, Var) else 0


def _functions_in(value: Expr) -> int:
    return sum(call.function in _FUNCTIONS and _FUNCTIONS[call.function].cost == FUNCTION for call in _calls_in(value))


def _value_of(statement: Statement) -> Expr | None:
    return statement.value if isinstance(statement, Let | Assign) else getattr(statement, "call", None)


def _calls_in(value: Expr | None) -> Iterator[Apply]:
    if isinstance(value, Apply):
        for argument in value.arguments:
            yield from _calls_in(argument)
        yield value


def _shared_work(call: Expr | None) -> Hashable:
    """Returns a key that is equal for the calls of one family on one variable or load, or else None."""
    if not isinstance(call, Apply) or _FAMILY_SIZES.get(family := _FAMILIES.get(call.function, ""), 0) < 2:
        return None
    is_at_hand = all(isinstance(x, Var) or (isinstance(x, Apply) and x.function == "load") for x in call.arguments)
    return (family, call.arguments) if is_at_hand else None


def _with_families_together(body: list[Statement], lanes: int) -> list[Statement]:
    """Makes the calls of one family neighbours. In one stage, the C++ compiler's CSE merges their common work."""
    families: dict[Hashable, dict[Apply, None]] = {}
    for call in (call for statement in body for call in _calls_in(_value_of(statement)) if _shared_work(call)):
        families.setdefault(_shared_work(call), {})[call] = None
    names: dict[Expr, Var] = {}
    result: list[Statement] = []
    for statement in body:
        for call in _calls_in(_value_of(statement)):
            if len(family := families.get(_shared_work(call), {})) > 1 and call not in names:
                names.update((each, Var(f"{each.function}_value", each.dtype, lanes=lanes)) for each in family)
                result += (Let(names[each], each) for each in family)
        result.append(rewrite(statement, lambda x: names.get(x) if _shared_work(x) else None) if names else statement)
    return result


def _cut(body: list[Statement]) -> list[list[Statement]]:
    stages: list[list[Statement]] = [[]]
    times, functions = dict[Var, int](), 0
    for statement in body:
        value = _value_of(statement)
        is_shared = stages[-1] and (key := _shared_work(value)) and key == _shared_work(_value_of(stages[-1][-1]))
        own = 0 if value is None or is_shared else _functions_in(value)
        is_late = value is not None and _ready_at(value, times) > max(_MAX_STAGE, _ready_at(value, {}))
        if is_late or (own and functions):
            times, functions = {}, 0
            stages.append([stages[-1].pop()] if isinstance(stages[-1][-1], Comment) else [])
        if isinstance(statement, Let) and value is not None:
            times[statement.var] = _ready_at(value, times)
        stages[-1].append(statement)
        functions += own
    return stages


def _streams(statement: Statement) -> Iterator[Address]:
    """Yields the addresses at which whole vectors are loaded and stored."""
    for call in walk(statement):
        if isinstance(call, Apply) and call.function in ("load", "store") and isinstance(call.arguments[0], Address):
            yield call.arguments[0]


def in_stages(loop: For, target: Target) -> Statement:
    """Splits `loop` into stages, if that pays. It must step through whole vectors, and store after it loads."""
    lanes, length = loop.step, loop.end - loop.begin
    assert isinstance(lanes, int)
    is_plain = not any(isinstance(each, For) or (isinstance(each, Let) and each.var.mutable) for each in loop.body)
    scalars = [each for each in loop.body if isinstance(each, Let) and each.var.lanes == 1]
    vectors = [each for each in loop.body if not any(each is scalar for scalar in scalars)]
    stages = _cut(_with_families_together(vectors, lanes))
    if not is_plain or len(stages) < 2 or (isinstance(length, int) and length < _MIN_VECTORS * lanes):
        return loop

    tile, way, head = Var("tile_start"), Var("way"), list[Statement](scalars)
    ways = min(length // lanes, _TILE_VECTORS) if isinstance(length, int) else _TILE_VECTORS
    count = Var("ways")
    is_even = isinstance(length, int) and length % (ways * lanes) == 0
    if not is_even:
        left = Apply("/", (Index(loop.end - tile.dim), Index(lanes)), int64)
        head.append(Let(count, Apply("min", (Index(ways), left), int64)))
    made: dict[Var, list[Statement]] = {}
    arrays: dict[Var, Var] = {}
    for stage in stages:
        earlier = [var for var in dict.fromkeys(variables_in(stage)) if var in made]
        for var in (var for var in earlier if var not in arrays):
            arrays[var] = Var(f"{var.name}_tile", var.dtype, lanes=var.lanes, length=ways, mutable=True)
            made[var].append(Assign(Load(arrays[var], way.dim), var))
        made |= {each.var: stage for each in stage if isinstance(each, Let)}
        stage[:0] = [Let(var, Load(arrays[var], way.dim)) for var in earlier]
    if exceeds(length * float32.itemsize, target.l2_bytes // 2):
        # Memory would idle while the middle stages run.
        places = dict.fromkeys(place for statement in loop.body for place in _streams(statement))
        ahead = [Do(Apply("prefetch", (place.target, Index(place.offset + ways * lanes)), int64)) for place in places]
        for position, fetch in enumerate(ahead):
            stages[position % len(stages)].append(fetch)
    for stage in stages:
        if loop.var in variables_in(stage):
            stage.insert(0, Let(loop.var, Index(tile.dim + way.dim * lanes)))
    loops = (For(way, 0, ways if is_even else count.dim, stage) for stage in stages)
    return For(tile, loop.begin, loop.end, [*head, *map(Declare, arrays.values()), *loops], ways * lanes)
