"""This module runs a variant that calls back into Python, and stages it again after each bailout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.jit_cache.fast_call import MISS
from mscc.jit_cache.variant import Variant
from mscc.staging.errors import Refusal, refusal_at
from mscc.staging.state.effect_log import Bailout, EffectLog
from mscc.staging.state.hints import RestartHints

# One line may cause this many bailouts in a call. A result whose length differs in each iteration would never stop.
_MAX_BAILOUTS = 64


def call_with_callbacks(
    variant: Variant, restage: Callable[[Variant, RestartHints], Variant], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Do what `variant.call` does. `restage` returns the variant that takes the place of another."""
    bailouts: Counter[Any] = Counter()
    with EffectLog() as log:
        while True:
            try:
                result = variant.call(args, kwargs)
                break
            except Bailout as raised:
                bailout = raised
            bailouts[bailout.location] += 1
            if not log.is_complete or bailouts[bailout.location] > _MAX_BAILOUTS or _other_ranks_wait(variant):
                raise Refusal(*bailout.args) from bailout.__cause__
            _require_same_world(variant, bailout)
            hints = variant.staged.stage.hints.copy()
            bailout.update_hints(hints)
            variant = restage(variant, hints)
            log.rewind()
        if result is MISS and bailouts:
            raise refusal_at(bailout.location, "another thread changed what this call relies on while it compiled")
        return result


def _other_ranks_wait(variant: Variant) -> bool:
    """Return whether other ranks would wait. A rank can start over only where all the others do."""
    functions = variant.staged.entry.function.reachable()
    has_collectives = any(isinstance(op.operator, p.Collective) for each in functions for op in each.body.walk())
    return has_collectives and not variant.staged.always_stops


def _require_same_world(variant: Variant, bailout: Bailout) -> None:
    """Refuse to restage unless the outside objects are still as the call found them."""
    for guard in variant.guards.all.values():
        if guard.slot not in bailout.waived_guards and not variant.guards.holds(guard):
            raise refusal_at(
                bailout.location,
                f"a callback has changed `{guard.label}`, which the compiled function read before it; "
                "make that call outside the compiled function",
            )
