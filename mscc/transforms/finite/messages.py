"""Words the error of a check. A message is text and run-time numbers, as `require` takes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mscc.ir import Dim, Location
from mscc.ir.scopes import Called, Derivative, Examples, Iteration, Layer, Operation, Scope, scopes_of

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
}
_SYMBOLS |= {f"i{name}": f"{symbol}=" for name, symbol in _SYMBOLS.items()}


class Counter(NamedTuple):
    """Counts the iterations that the IR loop with this scope has finished."""

    scope: Scope
    finished: Dim


def culprit(location: Location | None, fallback: str, origin: str = "") -> str:
    """Returns what follows "nan" or "inf". `origin` names the argument or weight that already held it, if one did."""
    scopes = scopes_of(location)
    derivatives = [scope for scope in scopes if isinstance(scope, Derivative)]
    own = scopes[len(derivatives)] if scopes else None
    name = own.name.lstrip("_") if isinstance(own, Operation) else fallback
    name = f"`{_SYMBOLS.get(name, name)}`"
    what = "".join("the gradient of " if each.is_reverse else "the tangent of " for each in derivatives) + name
    if origin:
        return f" in {origin}, which {what} computes with"
    return f" in {what}" if derivatives else f" in the result of {what}"


def call_stack(location: Location | None, counters: Sequence[Counter], *, quotes_source: bool) -> Iterator[str | Dim]:
    """Yields the user's lines, innermost first, with their layers and the iterations of their loops."""
    counts = {counter.scope: counter.finished for counter in counters}
    line, has_layer = location, False
    for scope in scopes_of(location):
        if isinstance(scope, Layer) and not has_layer:
            has_layer = True
            # A node's name is in its location.
            yield "" if line is not None and line.node else f"\n  in the layer {''.join(scope.path)}"
        if line is not None and (isinstance(scope, Called | Iteration) or scope.outer is None or scope in counts):
            yield f"\n{(line if quotes_source else replace(line, text='')).excerpt()}" if line.line else ""
            line = None
        if isinstance(scope, Called):
            line, has_layer = scope.site, False
        elif isinstance(scope, Iteration):
            place = f" of the loop at {scope.loop}" if scope.loop.line else ""
            yield from ("\n  in iteration ", scope.number + counts.get(scope, 0), place)
        elif isinstance(scope, Operation) and scope in counts:
            yield from ("\n  in iteration ", counts[scope], f" of `{scope.name}`")
    for counter in reversed(counters):
        if isinstance(counter.scope, Examples):
            yield from ("\n  in example ", counter.finished, " of a vmap")
