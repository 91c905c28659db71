"""Runs a variant that calls back into Python, and stages it again each time that a callback surprises it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.jit_cache.fast_call import MISS
from mscc.jit_cache.variant import Variant
from mscc.staging.lessons import Lessons
from mscc.staging.objects import Refusal
from mscc.staging.surprises import EffectLog, Surprise, refusal_at

# How often one line may surprise one call. A result whose length differs in each trip of a loop would do so for ever.
_MAX_SURPRISES = 64


def call_with_callbacks(
    variant: Variant, restage: Callable[[Variant, Lessons], Variant], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Like `variant.call`. `restage` gives the variant that takes the place of another."""
    surprises: Counter[Any] = Counter()
    with EffectLog() as log:
        while True:
            try:
                result = variant.call(args, kwargs)
                break
            except Surprise as raised:
                surprise = raised
            surprises[surprise.location] += 1
            if not log.is_complete or surprises[surprise.location] > _MAX_SURPRISES or _other_ranks_wait(variant):
                raise Refusal(*surprise.args) from surprise.__cause__
            _require_same_world(variant, surprise)
            lessons = variant.staged.stage.lessons.copy()
            surprise.teach(lessons)
            variant = restage(variant, lessons)
            log.rewind()
        if result is MISS and surprises:
            raise refusal_at(surprise.location, "another thread changed what this call relies on while it compiled")
        return result


def _other_ranks_wait(variant: Variant) -> bool:
    """A rank can start over only where all the others do."""
    functions = variant.staged.entry.function.reachable()
    has_collectives = any(isinstance(op.operator, p.Collective) for each in functions for op in each.body.walk())
    return has_collectives and not variant.staged.always_stops


def _require_same_world(variant: Variant, surprise: Surprise) -> None:
    """Staging reads the outside objects as they are now, and must find what the call found."""
    for guard in variant.guards.all.values():
        if guard.slot not in surprise.forgiven and not variant.guards.holds(guard):
            raise refusal_at(
                surprise.location,
                f"a callback has changed `{guard.label}`, which the compiled function read before it; "
                "make that call outside the compiled function",
            )
