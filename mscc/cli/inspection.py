"""`mscc inspect`: prints a program at one stage of the pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mscc.aot import TargetChoice, source_of, stage_file
from mscc.cli.progress import progress
from mscc.ir import format_function
from mscc.kernels import format_graph, format_plan, plan_memory
from mscc.toolchain import lower_entries

STAGES = ("ir", "optimized", "kernels", "memory", "source")


def inspect_stage(file: Path, entry_texts: Sequence[str], stage: str, choice: TargetChoice) -> str:
    exported = stage_file(file, entry_texts, choice, progress=progress)
    if stage == "ir":
        return "\n\n".join(format_function(entry.function) for entry in exported.entries)
    target = choice.resolve(to_build=False)
    compiled = lower_entries(exported.entries, target, for_package=True)
    if stage == "optimized":
        return "\n\n".join(format_function(entry.function) for entry in compiled.optimized)
    if stage == "source":
        return source_of(file, exported, compiled, target).rstrip()
    show = format_graph if stage == "kernels" else format_plan
    return "\n\n".join(show(graph, plan_memory(graph)) for graph in compiled.graphs)
