"""Shares each kernel out among the layers that it comes from, for `mscc bench` and the page of `mscc inspect`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mscc.cli.units import format_seconds, format_table, shortened
from mscc.ir import Location
from mscc.ir.ranges import likely
from mscc.ir.scopes import Derivative, Layer, Shared, scopes_of
from mscc.kernels.steps import Kernel, Step
from mscc.kernels.work import node_work

# A layer with less of the time is shown only with `--all`.
_LEAST_SHOWN_SHARE = 0.01
_MAX_PATH_WIDTH = 100


class Owner(NamedTuple):
    # It is empty for work outside every layer.
    path: tuple[str, ...]
    is_gradient: bool

    def __str__(self) -> str:
        return "".join(self.path) + (" (gradient)" if self.is_gradient else "")


def _owners(location: Location | None) -> Iterator[Owner]:
    scopes = scopes_of(location)
    if scopes and isinstance(scopes[0], Shared):
        for each in scopes[0].locations:
            yield from _owners(each)
    else:
        path = next((scope.path for scope in scopes if isinstance(scope, Layer)), ())
        yield Owner(path, any(isinstance(scope, Derivative) for scope in scopes))


def shares_of(steps: Sequence[Step]) -> dict[Owner, float]:
    """Returns each layer's part of the steps' estimated cost, the largest first. The parts add up to one."""
    costs: dict[Owner, float] = defaultdict(float)
    for step in steps:
        nodes = step.all_nodes if isinstance(step, Kernel) else []
        for location, cost in [(x.location, max(likely(node_work(x)), 1)) for x in nodes] or [(step.location, 1)]:
            for owner in (owners := list(_owners(location))):
                costs[owner] += cost / len(owners)
    total = sum(costs.values())
    return {owner: costs[owner] / total for owner in sorted(costs, key=lambda owner: -costs[owner])}


def layer_totals(kernels: Iterable[tuple[float, dict[Owner, float]]]) -> list[dict[str, Any]]:
    """Sums the kernels' seconds for each layer, with those below it. A layer's children follow it, slowest first."""
    totals: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for seconds, shares in kernels:
        for (path, is_gradient), share in shares.items():
            for depth in range(bool(path), len(path) + 1):
                totals[path[:depth]][is_gradient] += seconds * share

    def position(path: tuple[str, ...]) -> Any:
        return not path, [(-sum(totals[path[: depth + 1]]), part) for depth, part in enumerate(path)]

    return [
        {
            "path": "".join(path),
            "depth": max(len(path) - 1, 0),
            "seconds": sum(totals[path]),
            "forward_seconds": totals[path][0],
            "gradient_seconds": totals[path][1],
        }
        for path in sorted(totals, key=position)
    ]


def format_layers(layers: Sequence[dict[str, Any]], *, shows_all: bool) -> list[str]:
    """Returns the tree as a table, or nothing if it would say nothing."""
    has_gradient = any(layer["gradient_seconds"] for layer in layers)
    if not (has_gradient or any(layer["path"] for layer in layers)):
        return []
    total = sum(layer["seconds"] for layer in layers if not layer["depth"]) or 1
    shown = [layer for layer in layers if shows_all or layer["seconds"] >= _LEAST_SHOWN_SHARE * total]
    parts = ("forward", "gradient") if has_gradient else ()
    rows = [["time", "share", *parts, "layer"]]
    for layer in shown:
        times = (format_seconds(seconds) if (seconds := layer[f"{part}_seconds"]) else "-" for part in parts)
        name = "  " * layer["depth"] + shortened(layer["path"] or "(in no layer)", _MAX_PATH_WIDTH)
        rows.append([format_seconds(layer["seconds"]), f"{layer['seconds'] / total:.0%}", *times, name])
    lines = ["", *format_table(rows, left=(len(rows[0]) - 1,))]
    if hidden := len(layers) - len(shown):
        lines.append(f"  and {hidden} more, each with under {_LEAST_SHOWN_SHARE:.0%}; --all shows them")
    return lines
