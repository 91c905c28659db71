"""This module stages a branch whose condition is known only at run time: run each arm, roll it back, and join what
differs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import int64
from mscc.staging.callbacks.messages import raise_at_run_time
from mscc.staging.errors import CannotRoll, NeverReturns, Refusal, is_deliberate
from mscc.staging.objects.patterns import Absent, Pattern, merge
from mscc.staging.objects.slots import ContentsSlot, Slot
from mscc.staging.objects.stand_ins import IRRELEVANT, Choice
from mscc.staging.state.regions import Region
from mscc.staging.state.stage import Stage
from mscc.staging.values.alias_pairs import AliasPairs, Pair
from mscc.staging.values.describer import Describer
from mscc.staging.values.lists import appended_to, has_rows, row_pattern, stack_rows
from mscc.staging.values.packing import pack, unpack
from mscc.staging.values.view_links import linking_views

# The key under which an arm's own result is joined, beside the slots that it changed.
_RESULT = Slot(None)


@dataclass
class _Arm:
    region: Region
    changes: dict[Slot, Any] = field(default_factory=dict)
    result: Any = IRRELEVANT
    is_dead: bool = False
    # An error of the compile-time kind, in an arm that may never be taken.
    error: Exception | None = None
    # The slots that no later code reads on this path.
    irrelevant: Sequence[Slot] = ()

    def value(self, slot: Slot) -> Any:
        if self.is_dead or slot in self.irrelevant:
            return IRRELEVANT
        return self.result if slot is _RESULT else self.changes[slot] if slot in self.changes else slot.get()


def stage_branch(
    stage: Stage,
    condition: Value,
    if_true: Callable[[], Any],
    if_false: Callable[[], Any],
    irrelevant: Callable[[], Sequence[Slot]] = tuple,
    *,
    is_split: bool = False,
) -> Any:
    """Stage both arms, and join their results.

    In a split, the arms try one piece of code on the options of a Choice.
    """
    arms = [_run_arm(stage, action, irrelevant, is_split) for action in (if_true, if_false)]
    if all(arm.is_dead for arm in arms):
        if errors := [arm.error for arm in arms if arm.error]:
            raise errors[0]
        p.cond(condition, arms[0].region.block, arms[1].region.block)
        raise NeverReturns
    slots = list(dict.fromkeys([_RESULT, *arms[0].changes, *arms[1].changes]))
    for slot in slots:
        if isinstance(slot, ContentsSlot) and isinstance(slot.holder, list):
            _stack_appended(stage, slot, [arm for arm in arms if not arm.is_dead])

    return _join(stage, condition, arms, slots)


def _join(stage: Stage, condition: Value, arms: list[_Arm], slots: list[Slot]) -> Any:
    values = [{slot: arm.value(slot) for slot in slots} for arm in arms]
    # Variables that name one object in both arms go on naming one object.
    first_named: dict[tuple[int, ...], Slot] = {}
    representative = {
        slot: first_named.setdefault(tuple(_identity(slot, each[slot]) for each in values), slot) for slot in slots
    }
    values = [{slot: each[slot] for slot in first_named.values()} for each in values]

    joined: dict[Slot, Pattern] = dict.fromkeys(values[0], Absent())
    pairs: dict[Pair, None] = {}
    for arm, things in zip(arms, values, strict=True):
        with stage.inside(arm.region, arm.changes):
            describe = Describer(stage, arm.region).with_leaving(things.values())
            joined = {slot: merge(pattern, describe(things[slot])) for slot, pattern in joined.items()}
            pairs |= dict.fromkeys(AliasPairs(stage, things).pairs(describe))
    for arm, things in zip(arms, values, strict=True):
        with stage.inside(arm.region, arm.changes):
            describe = Describer(stage, arm.region).with_leaving(things.values())
            packed = [value for slot, pattern in joined.items() for value in pack(pattern, things[slot], describe)]
            arm.region.block.results = [*packed, *AliasPairs(stage, things).flags(pairs, describe.is_inner)]

    results = iter(p.cond(condition, arms[0].region.block, arms[1].region.block))
    with linking_views(stage):
        things = {slot: unpack(pattern, results) for slot, pattern in joined.items()}
    for slot in slots[1:]:
        if things[representative[slot]] is not IRRELEVANT:
            stage.store(slot, things[representative[slot]])
    AliasPairs(stage, things).reconnect(pairs, list(results))
    return things[_RESULT]


def _identity(slot: Slot, thing: Any) -> int:
    return id(slot if isinstance(slot, ContentsSlot) else thing)


def _run_arm(stage: Stage, action: Callable[[], Any], irrelevant: Callable[[], Sequence[Slot]], is_split: bool) -> _Arm:
    with stage.inside() as region:
        arm = _Arm(region)
        try:
            arm.result = action()
        except NeverReturns:
            arm.is_dead = True
        except BaseException as error:
            if not is_deliberate(error):
                if not (is_split and isinstance(error, Exception)) or isinstance(
                    error, Refusal | CannotRoll | RecursionError
                ):
                    raise
                arm.error = error
            raise_at_run_time(stage, error)
            arm.is_dead = True
        else:
            arm.changes, arm.irrelevant = region.changed(), irrelevant()
    return arm


def _stack_appended(stage: Stage, slot: ContentsSlot, arms: list[_Arm]) -> None:
    """Have each arm append one Rows, where the arms append unequal numbers of like items."""
    old = slot.get()
    suffixes = [appended_to(old, arm.changes.get(slot, old)) for arm in arms]
    added = [suffix for suffix in suffixes if suffix is not None]
    if len(added) < 2 or (len(added[0]) == len(added[1]) and not any(map(has_rows, added))):
        return
    pattern = row_pattern(stage, [*old, *added[0], *added[1]], arms[0].region.first_serial)
    if pattern is None:
        return
    stacks = []
    for arm, suffix in zip(arms, added, strict=True):
        with stage.inside(arm.region, arm.changes):
            stacks.append(stack_rows(stage, suffix, pattern))
    bounds = [rows.most for rows in stacks if rows.most is not None]
    for arm, rows in zip(arms, stacks, strict=True):
        arm.changes[slot] = (*old, replace(rows, most=max(bounds) if len(bounds) == 2 else None))


def split(
    stage: Stage, choice: Choice, action: Callable[[Any], Any], irrelevant: Callable[[], Sequence[Slot]] = tuple
) -> Any:
    """Stage `action` on each option, and join the outcomes."""

    def among(low: int, high: int) -> Any:
        if high - low == 1:
            return action(choice.options[low])
        middle = (low + high) // 2
        is_low = p.less(choice.tag, p.scalar(middle, int64))
        return stage_branch(
            stage, is_low, lambda: among(low, middle), lambda: among(middle, high), irrelevant, is_split=True
        )

    return among(0, len(choice.options))
