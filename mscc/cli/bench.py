"""`mscc bench`: the time of a call, from an ordinary build, and of each kernel, from a second build with timers."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mscc.aot import TargetChoice, WeightsFile, stage_file
from mscc.cli.layers import Owner, format_layers, layer_totals, shares_of
from mscc.cli.progress import progress
from mscc.cli.samples import Input, Samples, format_sizes
from mscc.cli.units import counted, format_number, format_seconds, format_table, shortened
from mscc.ir import Device, Entry, Location, Weight
from mscc.ir.dtypes import Array
from mscc.kernels.report import locations_of, operations_of
from mscc.kernels.steps import GraphCall, Kernel
from mscc.loops.module import Module, Section
from mscc.loops.timing import add_timers
from mscc.runtime.device import DeviceArray
from mscc.runtime.hosted import Executable
from mscc.runtime.hosted_cuda import CudaExecutable
from mscc.tensors.context import allows_tf32, naming_layers, settings
from mscc.tensors.ranks import world
from mscc.toolchain import CudaPlatform, Platform, ToolchainError, find_compiler, lower_entries
from mscc.toolchain.cuda import runnable_cuda

FORMAT_VERSION = 1
_USUAL_SIZE = 32
# Calls are timed in rounds, of which the median counts.
_ROUNDS, _LEAST_ROUNDS = 25, 3
_SHOWN_KERNELS = 20


def run_bench(
    file: Path,
    entry_texts: Sequence[str],
    choice: TargetChoice,
    samples: Samples,
    seconds: float,
    weights_path: Path | None,
) -> dict[str, Any]:
    """Returns what `--json` prints."""
    _runnable(choice)  # A missing tool is better found before the wait.
    world.promised_size = world.promised_size or 1  # So dropout does not ask for the rank.
    weights_file = None if weights_path is None else WeightsFile(weights_path)
    with naming_layers():
        exported = stage_file(file, entry_texts, choice, weights_file, progress)
    target = _runnable(choice)
    inputs = {entry.name: _inputs_of(entry) for entry in exported.entries}
    samples.check_names(inputs)
    entries = []
    for entry in exported.entries:
        arrays, sizes = samples.draw(entry.name, inputs[entry.name], lambda position: _USUAL_SIZE)
        with progress(f"building and timing {entry.name}"):
            measured = _measure(entry, target, exported.weights, arrays, seconds)
        entries.append({"name": entry.name, "sizes": sizes, **measured})
    device = "cpu" if not isinstance(target, CudaPlatform) else "cuda-emulated" if target.is_emulated else "cuda"
    return {"format_version": FORMAT_VERSION, "target": device, "built_for": target.name, "entries": entries}


def _runnable(choice: TargetChoice) -> Platform:
    target = choice.resolve(to_build=True)
    if isinstance(target, CudaPlatform):
        own = runnable_cuda(tf32=choice.tf32 or allows_tf32())
        return target if choice.cuda_architectures else own
    if not find_compiler().macros.issuperset(target.macros):
        raise ToolchainError(f"this processor cannot run code for {target.name}; leave out --cpu")
    return target


def _inputs_of(entry: Entry) -> list[Input]:
    return [
        Input(value.name, value.dtype, [size if isinstance(size, int) else str(size) for size in value.shape])
        for value in entry.inputs
    ]


def _measure(
    entry: Entry, target: Platform, weights: Mapping[Weight, Array], arrays: list[Array], seconds: float
) -> dict[str, Any]:
    module = lower_entries([entry], target).module
    if module.uses_mpi:
        raise NotImplementedError(
            f"`{entry.name}` works with other MPI ranks, and mscc bench times one process; bench its local part"
        )
    call = _ReadyCall(module, target, {weight: weights[weight].copy() for weight in module.weights}, arrays)
    rounds = [(count, elapsed / count) for count, elapsed in _rounds(call, seconds)]
    call_seconds = statistics.median(each for _, each in rounds)

    own = {weight: weights[weight].copy() for weight in module.weights}
    timers = add_timers(module)
    readings = np.zeros(timers.readings.type.shape)  # type: ignore[type-var]
    call = _ReadyCall(module, target, own | {timers.readings: readings}, arrays)

    def take_readings() -> Array:
        rows = readings[1 : 1 + int(readings[0, 0, 0])]
        totals, rows[:] = rows.sum(axis=0), 0
        return np.asarray(totals)

    per_call = [take_readings() / count for count, _ in _rounds(call, seconds, after_warming=take_readings)]
    means, medians = np.mean(per_call, axis=0), np.median(per_call, axis=0)
    # The median would miss a kernel that only some calls run.
    is_steady = np.ptp([each[:, 0] for each in per_call], axis=0) == 0
    shares = [shares_of(section.steps) for section in timers.sections]
    kernels = [
        _describe(section, shares[number], *(medians if is_steady[number] else means)[number].tolist())
        for number, section in enumerate(timers.sections)
    ]
    flops = sum(kernel["flops"] or 0 for kernel in kernels)
    return {
        "threads": int(readings[0, 0, 0]),
        "calls": sum(count for count, _ in rounds),
        "seconds": call_seconds,
        "best_seconds": min(each for _, each in rounds),
        "flops": flops,
        "gflops_per_second": _rate(flops, call_seconds),
        "kernels": kernels,
        "layers": layer_totals((kernel["seconds"], own) for kernel, own in zip(kernels, shares, strict=True)),
    }


class _ReadyCall:
    """Describes a build whose inputs and weights are where it wants them.

    It keeps them alive, which `run` alone would not.
    """

    def __init__(self, module: Module, target: Platform, weights: dict[Weight, Array], arrays: list[Array]) -> None:
        if isinstance(target, CudaPlatform):
            cuda = CudaExecutable(module, target, device_id=settings["device_id"])
            self._executable: Executable = cuda
            for weight in module.gpu_weights:
                cuda.bind_on_gpu(weight, _on_gpu(cuda, weights[weight]))
            pairs = zip(arrays, cuda.inputs_on_gpu, strict=True)
            self.run = functools.partial(cuda.call_on_gpu, *(_on_gpu(cuda, x) if there else x for x, there in pairs))
        else:
            self._executable = Executable(module, target)
            self.run = functools.partial(self._executable.call, *arrays)
        for weight in weights.keys() - module.gpu_weights:
            self._executable.bind(weight, weights[weight])


def _on_gpu(executable: CudaExecutable, array: Array) -> DeviceArray:
    copy = executable.gpu.empty(array.shape, array.dtype)
    copy.set(array)
    return copy


def _rounds(
    ready: _ReadyCall, seconds: float, after_warming: Callable[[], object] = lambda: None
) -> Iterator[tuple[int, float]]:
    """Returns, for each round, how many calls it made and how long they took."""

    def timed(count: int) -> float:
        call = ready.run
        with open(os.devnull, "w", encoding="utf-8") as nowhere, contextlib.redirect_stdout(nowhere):
            start = time.perf_counter()
            try:
                for _ in itertools.repeat(None, count):
                    outputs = call()
            except Exception as error:
                advice = "If it cannot take random inputs or these sizes, give others with --inputs or --size."
                raise RuntimeError(f"a call raised {type(error).__name__}: {error}\n{advice}") from error
            elapsed = time.perf_counter() - start
        assert outputs is not None
        return elapsed

    count = 1
    timed(count)  # The first call allocates memory and packs weights.
    while timed(count) < seconds / _ROUNDS / 2:
        count *= 2
    after_warming()
    done, end = 0, time.perf_counter() + seconds
    while done < _LEAST_ROUNDS or time.perf_counter() < end:
        yield count, timed(count)
        done += 1


def _rate(amount: float | None, seconds: float) -> float | None:
    return amount / seconds / 1e9 if amount and seconds else None


def _describe_line(location: Location) -> dict[str, Any]:
    node = {"node": location.node} if location.node else {}
    return {"file": os.path.basename(location.file), "line": location.line, "text": location.text, **node}


def _describe(
    section: Section, shares: dict[Owner, float], runs: float, nanoseconds: float, operations: float, moved: float
) -> dict[str, Any]:
    first, seconds = section.steps[0], nanoseconds / 1e9
    locations = {(each.file, each.line): each for step in section.steps for each in locations_of(step)}
    # Nothing counts the work inside a routine, or inside a function that stays in one GPU kernel.
    flops = operations if isinstance(first, Kernel) else None
    known_bytes = None if isinstance(first, GraphCall) else moved
    results = dict.fromkeys(buffer.type for step in section.steps for buffer in step.writes())
    devices = {buffer.device for step in section.steps for buffer in (*step.reads(), *step.writes())}
    return {
        "function": section.graph.name,
        "operations": list(dict.fromkeys(name for step in section.steps for name in operations_of(step))),
        "results": [str(type) for type in sorted(results, key=lambda type: -type.rank)],
        "side_by_side": len(section.steps),
        "device": "gpu" if Device.GPU in devices else "cpu",
        "lines": list(map(_describe_line, locations.values())),
        "layers": [
            {"path": "".join(owner.path), "gradient": owner.is_gradient, "share": share}
            for owner, share in shares.items()
        ],
        "runs": runs,
        "seconds": seconds,
        "flops": flops,
        "bytes": known_bytes,
        "gflops_per_second": _rate(flops, seconds),
        "gigabytes_per_second": _rate(known_bytes, seconds),
    }


def format_bench(report: dict[str, Any], *, shows_all: bool) -> str:
    parts = [_format_entry(entry, report["built_for"], shows_all) for entry in report["entries"]]
    if report["target"] != "cpu":
        parts.append(
            "A GPU kernel's time includes its own launch and a wait for it, which in an ordinary call many share.\n"
            "A loop or a function that stays inside one GPU kernel is one row, without GFLOP/s or GB/s."
        )
    if report["target"] == "cuda-emulated":
        parts.append("These are an emulator's times, and say nothing about a GPU.")
    return "\n\n".join(parts)


def _format_entry(entry: dict[str, Any], built_for: str, shows_all: bool) -> str:
    def rate(value: float | None) -> str:
        return "-" if value is None else format_number(value)

    ran = sorted((kernel for kernel in entry["kernels"] if kernel["runs"]), key=lambda kernel: -kernel["seconds"])
    total, shown = sum(kernel["seconds"] for kernel in ran), len(ran) if shows_all else _SHOWN_KERNELS
    speed = f", {rate(entry['gflops_per_second'])} GFLOP/s" if entry["flops"] else ""
    lines = [
        f"{entry['name']}{format_sizes(entry['sizes'])}: {format_seconds(entry['seconds'])} per call{speed}",
        f"  best {format_seconds(entry['best_seconds'])}; {counted(entry['calls'], 'call')}; "
        f"{built_for}, {counted(entry['threads'], 'thread')}",
    ]
    rows = [["time", "share", "runs", "GFLOP/s", "GB/s", "kernel", "result", "source"]]
    for kernel in ran[:shown]:
        group = f"{kernel['side_by_side']} side by side: " if kernel["side_by_side"] > 1 else ""
        rows.append(
            [
                format_seconds(kernel["seconds"]),
                f"{kernel['seconds'] / total if total else 0:.0%}",
                f"{round(kernel['runs'], 2):.10g}",
                rate(kernel["gflops_per_second"]),
                rate(kernel["gigabytes_per_second"]),
                shortened(group + ", ".join(kernel["operations"]), 40),
                "".join(kernel["results"][:1]),
                _format_lines(kernel["lines"]),
            ]
        )
    if ran:
        lines += ["", *format_table(rows, left=(5, 6, 7))]
    if rest := ran[shown:]:
        time_of_rest = format_seconds(sum(kernel["seconds"] for kernel in rest))
        lines.append(f"  and {len(rest)} more, which take {time_of_rest}; --all shows them")
    if idle := len(entry["kernels"]) - len(ran):
        lines.append(f"  and {idle} that these inputs did not run")
    if not ran:
        return "\n".join(lines)
    remainder = (
        "The rest is control flow, scalars, waiting threads and the call from Python."
        if total <= entry["seconds"]
        else "That is more than a call, since timers slow small kernels down."
    )
    lines.append(f"  Timed one by one, the kernels take {format_seconds(total)}. {remainder}")
    return "\n".join([*lines, *format_layers(entry["layers"], shows_all=shows_all)])


def _format_lines(lines: list[dict[str, Any]]) -> str:
    files = dict.fromkeys(line["file"] for line in lines)
    ordered = sorted(lines, key=lambda line: line["line"])
    cited = {file: [line.get("node", line["line"]) for line in ordered if line["file"] == file] for file in files}
    places = " ".join(f"{file}:{','.join(map(str, own))}" for file, own in cited.items())
    return f"{shortened(places, 40)}  {shortened(lines[-1]['text'], 48)}" if lines else ""
