"""This module stages functions ahead of time, as the entries of one package that share their weights."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from mscc.codegen import PackageEntry
from mscc.ir import Entry, Weight
from mscc.ir.dtypes import Array
from mscc.ir.limits import deep_recursion
from mscc.ir.tree import Leaf, is_sparse_class
from mscc.staging.arguments import Container, SparseInput, Spec
from mscc.staging.entry import StagedCall, stage_call
from mscc.staging.errors import Refusal
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Kind, Nested, Pattern, describe_for_user
from mscc.staging.objects.slots import ContentsSlot
from mscc.staging.objects.stand_ins import StandIn
from mscc.staging.values.packing import OwnCopy
from mscc.tensors.tensor import Tensor
from mscc.transforms.quantization import Layout


@dataclass
class Request:
    """This is a function to compile, with a placeholder tensor, or a tuple of them, for each argument."""

    name: str
    function: Callable[..., Any]
    arguments: Sequence[Any]
    # Whether the function is NumPy code, whose arguments are arrays.
    takes_arrays: bool = False


@dataclass
class Exported:
    entries: list[Entry]
    signatures: list[PackageEntry]
    tensors: dict[Weight, Tensor]
    # The default generator's.
    random_counter: Weight | None = None
    # The weights whose codes and scales have taken their places in `entries` and `tensors`.
    quantized: dict[Weight, Layout] = field(default_factory=dict)

    @property
    def weights(self) -> dict[Weight, Array]:
        return {weight: tensor._concrete() for weight, tensor in self.tensors.items()}


_observer: ContextVar[Callable[[Sequence[Entry]], None] | None] = ContextVar("observer", default=None)


@contextmanager
def observing_entries(observer: Callable[[Sequence[Entry]], None]) -> Iterator[None]:
    """Has `export` show each entry as soon as it is staged, so that a build can start before the last one is."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


@deep_recursion()
def export(requests: Sequence[Request]) -> Exported:
    shared: dict[int, Weight] = {}
    calls = []
    for each in requests:
        call = stage_call(
            each.function,
            each.arguments,
            {},
            {},
            allows_callbacks=False,
            shared_weights=shared,
            as_arrays=each.takes_arrays,
        )
        calls.append(call)
        if observer := _observer.get():
            observer([call.entry])
    signatures = []
    for request, call in zip(requests, calls, strict=True):
        call.entry.function.name = request.name
        inputs = itertools.count()
        trees = [_argument_tree(spec, inputs) for spec in call.arguments.items[0].items]
        assert isinstance(call.outcome, Nested)
        result = _result_tree(request.name, call.outcome.items[0], itertools.count())
        signatures.append(PackageEntry(request.name, dict(zip(call.argument_names, trees, strict=True)), result))
    _name_weights(calls)
    _refuse_changed_constants(calls)
    tensors = {weight: capture.tensor for call in calls for weight, capture in call.weights.items()}
    return Exported([call.entry for call in calls], signatures, tensors)


def _argument_tree(spec: Spec, positions: Iterator[int]) -> Any:
    if isinstance(spec, SparseInput):
        raise Refusal(f"a C function takes no {spec.kind.__name__}; pass its tensors, and make it inside the function")
    return (
        tuple(_argument_tree(item, positions) for item in spec.items)
        if isinstance(spec, Container)
        else Leaf(next(positions))
    )


def _result_tree(name: str, pattern: Pattern, positions: Iterator[int]) -> Any:
    if isinstance(pattern, Dynamic):
        return Leaf(next(positions), pattern.kind is Kind.NUMBER)
    if isinstance(pattern, Fixed) and not isinstance(pattern.thing, StandIn | OwnCopy):
        return pattern.thing
    if isinstance(pattern, Nested) and issubclass(pattern.kind, tuple | list | dict):
        items = [_result_tree(name, item, positions) for item in pattern.items]
        if issubclass(pattern.kind, dict):
            return dict(zip((key.thing for key in pattern.keys), items, strict=True))
        return items if pattern.kind is list else tuple(items)
    if isinstance(pattern, Either):
        problem = (
            f"returns {describe_for_user(pattern)}, depending on a run-time condition; "
            "return one structure, dtype and rank on every path"
        )
    elif isinstance(pattern, Nested) and is_sparse_class(pattern.kind):
        problem = f"returns a {pattern.kind.__name__}; return its tensors, as `to_tuple()` gives them"
    else:
        problem = (
            "returns an object, or a list that a loop fills; "
            "return tensors, and join such a list with `ops.stack` or `np.array`"
        )
    raise Refusal(f"a C function has one signature, but `{name}` {problem}")


def _name_weights(calls: Sequence[StagedCall]) -> None:
    """Keep each weight's own name where it is unique. The others are told apart by how the program reaches them."""
    paths: dict[Weight, str] = {}
    for call in calls:
        for weight, capture in call.weights.items():
            paths.setdefault(weight, call.stage.guards.label(capture.tensor))
    names = Counter(weight.name for weight in paths)
    taken = {name for name in names if names[name] == 1}
    for weight, path in paths.items():
        if names[weight.name] > 1:
            stem = path if "." in path or "[" in path else weight.name
            candidates = itertools.chain([stem], (f"{stem}.{number}" for number in itertools.count(1)))
            weight.name = next(name for name in candidates if name not in taken)
            taken.add(weight.name)


def _refuse_changed_constants(calls: Sequence[StagedCall]) -> None:
    for writer in calls:
        for weight in writer.entry.updated:
            slot = ContentsSlot(writer.weights[weight].tensor._concrete())
            if reader := next((call for call in calls if slot in call.stage.guards.all), None):
                raise Refusal(
                    f"`{reader.entry.name}` uses the contents of `{weight.name}` at compile time, but "
                    f"`{writer.entry.name}` changes them; make it a Parameter"
                )
