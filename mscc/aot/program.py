"""Stages the entries of a program, for every command and front end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import ModuleType

from mscc.aot.entries import find_requests, parse_entries
from mscc.aot.quantized import quantize_weights
from mscc.aot.target_choice import TargetChoice
from mscc.aot.transient import choose_transient, settle_fills
from mscc.aot.user_module import import_file
from mscc.aot.weights import WeightsFile
from mscc.ops.random import generators
from mscc.staging.export import Exported, Request, export
from mscc.tensors.context import ahead_of_time, checks_finite
from mscc.tensors.parameter import trainable_among
from mscc.transforms.finite import entry_with_checks

# Given the name of an activity that may take long, it returns a context that lasts as long.
Progress = Callable[[str], AbstractContextManager[object]]


def stage_requests(requests: Sequence[Request], choice: TargetChoice, progress: Progress = nullcontext) -> Exported:
    """Stages the requests as the entries of one package, which share the weights that they have in common."""
    exported = _with_shipped_seed(choose_transient(_export(requests, choice, progress)))
    return _finished(exported, choice, progress)


def stage_file(
    file: Path,
    entry_texts: Sequence[str],
    choice: TargetChoice,
    weights: WeightsFile | None = None,
    progress: Progress = nullcontext,
    *,
    transient: Sequence[str] = (),
) -> Exported:
    """Imports a Python file, and stages the entries that `entry_texts` name as `--entry` does."""
    entries = parse_entries(entry_texts)

    def load() -> tuple[ModuleType, list[Request]]:
        with ahead_of_time():
            module = import_file(file)
        return module, find_requests(module, entries)

    def stage(requests: Sequence[Request]) -> Exported:
        return choose_transient(_export(requests, choice, progress), transient)

    exported = _with_shipped_seed(weights.export(load, stage)[1] if weights else stage(load()[1]))
    return _finished(exported, choice, progress)


def _finished(exported: Exported, choice: TargetChoice, progress: Progress) -> Exported:
    exported = quantize_weights(settle_fills(exported), choice.quantizing, progress)
    if checks_finite():
        trainable = trainable_among(exported.tensors)
        # A library that goes to others must not hold its source.
        exported.entries = [entry_with_checks(each, trainable, quotes_source=False) for each in exported.entries]
    return exported


def _export(requests: Sequence[Request], choice: TargetChoice, progress: Progress) -> Exported:
    with progress(f"staging {', '.join(request.name for request in requests)}"):
        return export(requests)


def _with_shipped_seed(exported: Exported) -> Exported:
    """Leaves out a seed that the system chose while compiling, since each run of the program would get its own."""
    for weight, tensor in exported.tensors.items():
        if tensor is generators.source.counter(None):
            exported.random_counter = weight
            exported.tensors[weight] = generators.source.counter_to_ship()
    return exported
